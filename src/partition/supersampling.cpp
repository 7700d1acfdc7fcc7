#include "partition/supersampling.hpp"

#include "backend/slabs.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

class SupersampledProjection final : public Projection {
 public:
  SupersampledProjection(Device& device, std::unique_ptr<Projection> fine, Extent rays, Index systems, int factor,
                         int subsets)
      : device_(device),
        fine_(std::move(fine)),
        systems_(systems),
        factor_(factor),
        subsets_(subsets),
        rays_(device.make_slab(rays)),
        fine_rays_(device.make_slab({rays.columns * factor, rays.lines, rays.slices})) {}

  void load_volume(Field volume, Field mask) override { fine_->load_volume(volume, mask); }

  void load_rays(int subset, Field rays, Field measured) override {
    device_.apply(fine_rays_, ops::SplitColumns{rays, measured, factor_});
    fine_->load_rays(subset, fine_rays_.field(), Field::uniform(0));
  }

  std::vector<double> forward(int subset, const RayStep& step) override {
    device_.apply(fine_rays_, ops::Assign{Field::uniform(NAN)});  // marks the rays of other subsets
    fine_->integrate(subset, fine_rays_.values);
    device_.apply(rays_, ops::MergeColumns{fine_rays_.field(), factor_});
    if (step.integrals != nullptr) device_.apply({step.integrals, rays_.extent}, ops::Overlay{rays_.field()});

    const std::vector<Summary> integrals = summarize_systems(device_, rays_, systems_);
    device_.apply(rays_, ops::SubtractFrom{step.measured});
    device_.apply(rays_, ops::KeepFinite{Field::uniform(1), 0});
    std::vector<double> squares;
    for (const Summary& system : summarize_systems(device_, rays_, systems_)) squares.push_back(system.squares);
    // An integral that has overflowed looks like a ray of another subset, so only their number tells.
    const Extent all = rays_.extent;
    const Index own_rays = all.columns * ceil_div<Index>(all.lines - subset, subsets_) * all.slices / systems_;
    for (Index system = 0; system < systems_; ++system) {
      if (integrals[system].count < own_rays) squares[system] = INFINITY;
    }
    device_.apply(rays_, ops::Multiply{step.weight});
    load_rays(subset, rays_.field(), Field::uniform(0));
    return squares;
  }

  void backward(int subset, const VoxelStep& step) override { fine_->backward(subset, step); }

 private:
  Device& device_;
  std::unique_ptr<Projection> fine_;
  Index systems_;
  int factor_;
  int subsets_;
  Slab rays_;
  Slab fine_rays_;
};

class SupersampledProjector final : public Projector {
 public:
  SupersampledProjector(Device& device, const ProjectorSetup& setup, int factor)
      : device_(device),
        fine_(device.make_projector(with_fine_rays(setup, factor))),
        rays_(setup.scan.ray_extent(1)),
        factor_(factor),
        subsets_(setup.subsets) {}

  std::string name() const override { return fine_->name(); }
  bool has_negative_weights() const override { return fine_->has_negative_weights(); }
  Index stack_size(Index slices) const override { return fine_->stack_size(slices); }
  std::unique_ptr<Projection> open(std::span<const float> magnitudes) const override {
    return std::make_unique<SupersampledProjection>(device_, fine_->open(magnitudes),
                                                    rays_.with_slices(rays_.slices * std::ssize(magnitudes)),
                                                    std::ssize(magnitudes), factor_, subsets_);
  }

 private:
  Device& device_;
  std::unique_ptr<Projector> fine_;
  Extent rays_;
  int factor_;
  int subsets_;
};

}  // namespace

ProjectorSetup with_fine_rays(ProjectorSetup setup, int factor) {
  setup.scan = supersampled(setup.scan, factor);
  return setup;
}

std::unique_ptr<Projector> make_projector(Device& device, const ProjectorSetup& setup, int factor) {
  if (factor == 1) return device.make_projector(setup);
  return std::make_unique<SupersampledProjector>(device, setup, factor);
}

std::size_t projector_bytes(const DeviceModel& model, const ProjectorSetup& setup, int factor, Index slices) {
  const std::size_t copies = factor == 1 ? 0 : (factor + 1) * setup.scan.ray_extent(slices).bytes();
  return copies + model.projector_bytes(with_fine_rays(setup, factor), slices);
}

}  // namespace tomobatch
