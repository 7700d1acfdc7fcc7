#include "backend/layered_projector.hpp"

#include <algorithm>

#include "backend/half_range.hpp"
#include "backend/slabs.hpp"

namespace tomobatch::layers {
namespace {

/// How much larger than a ray's value what a layer takes from a column can be.
float largest_gain(const Scan& scan, const Gains& gains, const LayerPlan& plan) {
  float largest = 0;
  for (int view = 0; view < std::ssize(plan.views); ++view) {
    const bool along_y = view < gains.views_along_y;
    const int nearest = plan.views[view].source_plane < 0 ? 0 : (along_y ? scan.ny : scan.nx) - 1;
    for (const int column : {0, scan.columns / 2, scan.columns - 1}) {
      const float spacing = Layers{{along_y, {nearest, 1}}, 0}.of_rows(plan.views[view], column).slope;
      largest = std::max(
          largest, std::max(gains.of(view, column, 0), gains.of(view, column, scan.rows - 1)) * (1 + 1 / spacing));
    }
  }
  return largest;
}

/// What the whole projector and that of patches share.
class Tables {
 public:
  Tables(Device& device, const ProjectorSetup& setup, std::vector<LayerPlan> plans, std::unique_ptr<Kernels> kernels)
      : device_(device), setup_(setup), room_(setup.scan, plans), kernels_(std::move(kernels)) {
    for (LayerPlan& plan : plans) {
      const SubsetTables& own = subsets_.emplace_back(device, std::move(plan), static_cast<int>(subsets_.size()));
      largest_gain_ =
          std::max(largest_gain_, largest_gain(scan(), gains_of(setup, own.plan, own.plan.views.data()), own.plan));
    }
  }

  Device& device() const { return device_; }
  const Scan& scan() const { return setup_.scan; }
  const SubsetTables& operator[](int subset) const { return subsets_[subset]; }
  std::string name() const { return kernels_->in_halves() ? "cone in layers, on tensor cores" : "cone in layers"; }
  Gains gains(int subset) const { return gains_of(setup_, subsets_[subset].plan, subsets_[subset].views.get()); }

  void forward(int subset, const VoxelBox& box, Field volume, Field mask, float magnitude, const Rays& rays) const {
    sweep(subset, box, rays, magnitude).forward(volume, mask);
  }
  void backward(int subset, const Rays& rays, float magnitude, Range slices, const VoxelStep& step) const {
    sweep(subset, VoxelBox::of_slices(scan(), slices), rays, magnitude * largest_gain_).backward(step);
  }

 private:
  Sweep sweep(int subset, const VoxelBox& box, const Rays& rays, float magnitude) const {
    const float scale = kernels_->in_halves() ? scale_for(magnitude) : 1;
    return {device_, *kernels_, scan(), subsets_[subset], room_, box, rays, scale, setup_.interpolates()};
  }

  Device& device_;
  ProjectorSetup setup_;
  Room room_;
  std::unique_ptr<Kernels> kernels_;
  std::vector<SubsetTables> subsets_;
  float largest_gain_ = 0;
};

/// Rays in the projector's own layout.
struct OwnRays {
  OwnRays(const Tables& tables, const Patch& patch, float* values)
      : slab{values, {tables.scan().columns, patch.rows.count, patch.views.count}},
        rays{values,
             Span::of(patch.views),
             Span::of(patch.rows),
             tables.scan().columns,
             slab.extent.cells(),
             tables.scan().columns},
        places{tables.gains(patch.subset), rays.views.first, rays.rows.first, rays.columns,
               patch.is_in_sinograms ? tables[patch.subset].lines.get() : nullptr} {}

  SlabView slab;
  Rays rays;
  ops::RayPlaces places;
};

/// It reads the volume where it lies.
class LayeredProjection final : public Projection {
 public:
  LayeredProjection(const Tables& tables, float magnitude)
      : tables_(tables),
        device_(tables.device()),
        scan_(tables.scan()),
        magnitude_(magnitude),
        rays_(device_.make_slab({scan_.columns, scan_.row_window.count, std::ssize(tables[0].plan.views)})) {}

  void load_volume(Field volume, Field mask) override { volume_ = volume, mask_ = mask; }

  void load_rays(int subset, Field rays, Field measured) override {
    const OwnRays own = rays_of(subset);
    device_.apply(own.slab, ops::LoadLayerRays{own.places, rays, measured});
  }

  void integrate(int subset, float* integrals) override { find_residuals(subset, {.integrals = integrals}); }

  std::vector<double> forward(int subset, const RayStep& step) override {
    const OwnRays own = find_residuals(subset, step);
    const Summary residuals = summarize_all(device_, own.slab);
    device_.apply(own.slab, ops::WeighLayerRays{own.places, step.weight});
    return {residuals.count == own.slab.extent.voxels() ? residuals.squares : INFINITY};
  }

  void backward(int subset, const VoxelStep& step) override {
    tables_.backward(subset, rays_of(subset).rays, magnitude_, scan_.slice_window, step);
    load_volume({step.volume, scan_.volume_extent(1).cells()}, step.mask);
  }

 private:
  OwnRays rays_of(int subset) const {
    return {tables_, {subset, {0, std::ssize(tables_[subset].plan.views)}, scan_.row_window, true}, rays_.values};
  }

  OwnRays find_residuals(int subset, const RayStep& step) {
    const OwnRays own = rays_of(subset);
    device_.clear(own.slab);
    tables_.forward(subset, VoxelBox::of_slices(scan_, scan_.slice_window), volume_, mask_, magnitude_, own.rays);
    device_.apply(own.slab, ops::LayerResidual{own.places, step.measured, step.integrals, scan_.ray_extent(1).cells()});
    return own;
  }

  const Tables& tables_;
  Device& device_;
  const Scan& scan_;
  float magnitude_;
  Slab rays_;
  Field volume_;
  Field mask_;
};

class LayeredProjector final : public Projector {
 public:
  explicit LayeredProjector(Tables tables) : tables_(std::move(tables)) {}

  std::string name() const override { return tables_.name(); }
  bool has_negative_weights() const override { return true; }
  Index stack_size(Index /*systems*/) const override { return 1; }
  std::unique_ptr<Projection> open(std::span<const float> magnitudes) const override {
    return std::make_unique<LayeredProjection>(tables_, magnitudes[0]);
  }

 private:
  Tables tables_;
};

/// An operand is the masked box, laid out like any slab.
class LayeredPatchProjector final : public PatchProjector {
 public:
  explicit LayeredPatchProjector(Tables tables) : tables_(std::move(tables)), device_(tables_.device()) {
    std::vector<int> views(tables_.scan().angles.size());
    for (int view = 0; view < std::ssize(tables_[0].plan.lines); ++view) views[tables_[0].plan.lines[view]] = view;
    views_of_lines_ = device_.upload<int>(views);
  }

  std::string name() const override { return tables_.name(); }
  bool has_negative_weights() const override { return true; }

  void clear(const VolumeOperand& /*operand*/) const override {}

  void load_slices(const VolumeOperand& operand, Range slices, Field volume, Field mask) const override {
    device_.apply(slab_of(operand).slices(slices.within(operand.box.slices)), ops::AssignKept{volume, mask});
  }

  void forward(const VolumeOperand& operand, const Patch& patch, float* integrals,
               Instalment instalment) const override {
    const int columns = tables_.scan().columns;
    const SlabView sums{integrals, {columns, patch.views.count, patch.rows.count}};
    if (instalment.is_first) device_.clear(sums);
    const Rays rays{integrals,
                    Span::of(patch.views),
                    Span::of(patch.rows),
                    columns,
                    columns,
                    sums.extent.cells(),
                    patch.is_in_sinograms ? tables_[patch.subset].lines.get() : nullptr};
    tables_.forward(patch.subset, operand.box, slab_of(operand).field(), Field::uniform(1), operand.magnitude, rays);
    if (!instalment.is_last) return;
    device_.apply(sums, ops::ApplyLayerGains{tables_.gains(patch.subset), rays.views.first, rays.rows.first,
                                             patch.is_in_sinograms ? views_of_lines_.get() : nullptr});
  }

  void backward(const Patch& patch, Field rays, float magnitude, float* room, Range slices,
                float* sums) const override {
    const OwnRays own(tables_, patch, room);
    device_.apply(own.slab, ops::LoadLayerRays{own.places, rays, Field::uniform(0)});
    tables_.backward(patch.subset, own.rays, magnitude, slices, {.volume = sums});
  }

 private:
  static SlabView slab_of(const VolumeOperand& operand) {
    return {operand.cells, {operand.box.x.count, operand.box.y.count, operand.box.slices.count}};
  }

  Tables tables_;
  Device& device_;
  Buffer<int> views_of_lines_;
};

}  // namespace

std::unique_ptr<Projector> make_projector(Device& device, const ProjectorSetup& setup, std::vector<LayerPlan> plans,
                                          std::unique_ptr<Kernels> kernels) {
  return std::make_unique<LayeredProjector>(Tables(device, setup, std::move(plans), std::move(kernels)));
}

std::unique_ptr<PatchProjector> make_patch_projector(Device& device, const ProjectorSetup& setup,
                                                     std::vector<LayerPlan> plans, std::unique_ptr<Kernels> kernels) {
  return std::make_unique<LayeredPatchProjector>(Tables(device, setup, std::move(plans), std::move(kernels)));
}

std::size_t projector_bytes(const ProjectorSetup& setup, const std::vector<LayerPlan>& plans) {
  const Scan& scan = setup.scan;
  const Extent rays{scan.columns, scan.row_window.count, std::ssize(plans[0].views)};
  const std::size_t summaries = 4 * sizeof(Summary) * rays.slices + rays.bytes() / 1024;
  const std::size_t room = Room(scan, plans).in_all(scan.slice_window.count, rays.slices) * sizeof(float);
  return patch_table_bytes(scan) + rays.bytes() + summaries + room;
}

}  // namespace tomobatch::layers
