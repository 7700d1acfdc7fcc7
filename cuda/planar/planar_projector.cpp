#include "cuda/planar/planar_projector.hpp"

#include <algorithm>
#include <utility>

#include "backend/half_range.hpp"
#include "cuda/planar/projection_kernels.hpp"
#include "cuda/planar/stacking.hpp"
#include "cuda/planar/warpgroups/band_table.hpp"
#include "cuda/runtime/device_access.hpp"

namespace tomobatch::gpu {
namespace {

struct SubsetTables {
  int view_count = 0;
  Buffer<View> views;
  Buffer<int> lines;
  // For tiles:
  TilePlan plan{};  // its forward blocks have moved to the device
  Buffer<ForwardBlock> blocks;
  int block_count = 0;
  // For bands, in place of those blocks:
  std::vector<BandRun> runs{};
  mutable BandTable band_table{};  // a cache that outlasts the stacks
};

struct Tables {
  Scan scan;
  Weighing weighing;
  float voxel_gain;
  Precision precision;  // float32 also where the tensor cores' tiles do not fit
  bool has_tiles;
  std::vector<SubsetTables> subsets;
  Index run_views = 0;    // the most in any run of bands
  Index band_blocks = 0;  // the most in any subset
};

class PlanarProjection final : public Projection {
 public:
  PlanarProjection(Device& device, const Tables& tables, Index slices)
      : device_(device),
        tables_(tables),
        slices_(static_cast<int>(slices)),
        lanes_(lanes_for(tables.precision, slices_)),
        summed_views_(summed_views(tables.scan, tables.subsets[0].view_count, tables.run_views, slices_)),
        table_room_(band_table_room(tables.scan, tables.subsets[0].view_count, tables.band_blocks, slices_)) {
    scales_ = device.memory().allocate<float>(padded_slices(tables.precision, slices_));
    const std::size_t row_size = padded_slices(tables.precision, slices_) * operand_bytes(tables.precision);
    if (tables.weighing != Weighing::interpolated)
      volume_ = device.memory().allocate<std::byte>(row_size * tables.scan.nx * tables.scan.ny);
    residual_ = device.memory().allocate<std::byte>(row_size * tables.subsets[0].view_count * tables.scan.columns);
    band_sums_ = device.memory().allocate<float>(summed_lanes(slices_) * summed_views_ * tables.scan.columns);
    int most_blocks = 0;
    for (int subset = 0; subset < std::ssize(tables.subsets); ++subset)
      most_blocks = std::max(most_blocks, forward_blocks(subset));
    squares_ = device.memory().allocate<float>(slices * most_blocks);
    sums_ = device.memory().allocate<double>(slices_);
  }

  void scale_to(std::span<const float> magnitudes) {
    std::vector<float> scales(padded_slices(tables_.precision, slices_), 1);
    std::ranges::transform(magnitudes, scales.begin(), scale_for);
    device_.copy(scales_.get(), scales.data(), scales.size() * sizeof(float));
  }
  void scale_to(const SlabView& input, float gain) { find_scales(launch(0), input, gain, scales_.get()); }

  void load_volume(Field volume, Field mask) override { load_volume_operand(launch(0), volume, mask); }
  void load_rays(int subset, Field rays, Field measured) override { load_ray_operand(launch(subset), rays, measured); }

  void integrate(int subset, float* integrals) override { project(subset, {.integrals = integrals}, false); }

  std::vector<double> forward(int subset, const RayStep& step) override {
    project(subset, step, true);
    sum_squares(launch(subset), squares_.get(), forward_blocks(subset), sums_.get());
    return device_.download(sums_.get(), slices_);
  }

  void backward(int subset, const VoxelStep& step) override {
    const TilePlan& plan = tables_.subsets[subset].plan;
    if (on_tensor_cores() && plan.warpgroup_backward) {
      warpgroup_backward(launch(subset), *plan.warpgroup_backward, step, false);
    } else if (on_tensor_cores()) {
      tensor_backward(launch(subset), plan.backward, step);
    } else if (tables_.has_tiles) {
      float_backward(launch(subset), plan.float_backward, step);
    } else {
      general_backward(launch(subset), step);
    }
  }

  bool spread(int subset, float* volume) override {
    const std::optional<BoxStages>& shape = tables_.subsets[subset].plan.warpgroup_backward;
    if (!on_tensor_cores() || !shape) return false;
    warpgroup_backward(launch(subset), *shape, {.volume = volume}, true);
    return true;
  }

 private:
  bool on_tensor_cores() const { return tables_.precision == Precision::mixed; }

  void project(int subset, const RayStep& step, bool needs_residuals) {
    const SubsetTables& own = tables_.subsets[subset];
    if (!own.runs.empty()) {
      const auto blocks_of = [&](Range band) { return own.band_table.on_device(device_, band, table_room_); };
      band_forward(launch(subset), {blocks_of, own.runs, band_sums_.get(), summed_views_, squares_.get()}, step);
    } else if (tables_.has_tiles) {
      const TilePlan& plan = own.plan;
      const int all = forward_blocks(subset);
      const int first = plan.warpgroup_blocks;
      float* const squares = needs_residuals ? squares_.get() : nullptr;
      if (first > 0)
        warpgroup_forward(launch(subset), {own.blocks.get(), first, plan.warpgroup_rows, squares, all}, step);
      if (first < all) {
        (on_tensor_cores() ? tensor_forward : float_forward)(
            launch(subset), {own.blocks.get() + first, all - first, plan.forward_rows, squares_.get() + first, all},
            step);
      }
    } else {
      general_forward(launch(subset), step, squares_.get());
    }
  }

  int forward_blocks(int subset) const {
    const SubsetTables& own = tables_.subsets[subset];
    if (!own.runs.empty()) return band_squares(launch(subset));
    return tables_.has_tiles ? own.block_count : general_forward_blocks(launch(subset));
  }

  Launch launch(int subset) const {
    const Scan& scan = tables_.scan;
    const SubsetTables& own = tables_.subsets[subset];
    return {.views = own.views.get(),
            .lines = own.lines.get(),
            .view_count = own.view_count,
            .columns = scan.columns,
            .nx = scan.nx,
            .ny = scan.ny,
            .rays = scan.ray_extent(1).cells(),
            .voxel_size = tables_.voxel_gain,
            .weighing = tables_.weighing,
            .slices = slices_,
            .lanes = lanes_,
            .precision = tables_.precision,
            .scales = scales_.get(),
            .volume = volume_.get(),
            .residual = residual_.get(),
            .stream = stream_of(device_)};
  }

  Device& device_;
  const Tables& tables_;
  int slices_;
  int lanes_;
  Index summed_views_;
  Index table_room_;
  Buffer<float> scales_;
  Buffer<std::byte> volume_;
  Buffer<std::byte> residual_;
  Buffer<float> band_sums_;
  Buffer<float> squares_;
  Buffer<double> sums_;
};

class PlanarProjector final : public Projector {
 public:
  PlanarProjector(Device& device, const ProjectorSetup& setup, Card card)
      : device_(device), tables_{setup.scan, setup.weighing(), setup.voxel_gain(), setup.precision} {
    const std::vector<Subset> subsets = setup.planar_subsets();
    for (const Subset& subset : subsets) {
      tables_.subsets.push_back(
          {static_cast<int>(subset.views.size()), device.upload<View>(subset.views), device.upload<int>(subset.lines)});
    }
    tables_.has_tiles = plan(subsets, choose_bands(setup), card);
    if (tables_.has_tiles || tables_.precision == Precision::float32) return;
    tables_.precision = Precision::float32;
    tables_.has_tiles = plan(subsets, {}, card);
  }

  std::string name() const override {
    return tables_.precision == Precision::mixed ? "tensor cores"
           : tables_.has_tiles                   ? "float32 tiles"
                                                 : "float32 kernel";
  }
  Index stack_size(Index slices) const override { return next_stack(tables_.precision, slices); }
  std::unique_ptr<Projection> open(std::span<const float> magnitudes) const override {
    auto projection = std::make_unique<PlanarProjection>(device_, tables_, std::ssize(magnitudes));
    projection->scale_to(magnitudes);
    return projection;
  }
  std::unique_ptr<Projection> open_for(const SlabView& input, float gain) const override {
    auto projection = std::make_unique<PlanarProjection>(device_, tables_, input.extent.slices);
    projection->scale_to(input, gain);
    return projection;
  }

 private:
  bool plan(const std::vector<Subset>& subsets, const std::optional<BandShape>& shape, Card card) {
    for (SubsetTables& own : tables_.subsets) own = {own.view_count, std::move(own.views), std::move(own.lines)};
    tables_.run_views = tables_.band_blocks = 0;
    for (std::size_t i = 0; i < subsets.size(); ++i) {
      std::optional<BandPlan> bands = shape ? plan_bands(tables_.scan, subsets[i], *shape, card) : std::nullopt;
      std::optional<TilePlan> plan =
          plan_tiles(tables_.scan, subsets[i], tables_.weighing, tables_.precision, card, bands.has_value());
      if (!plan) return false;
      SubsetTables& own = tables_.subsets[i];
      if (bands) {
        for (const BandRun& run : bands->runs) tables_.run_views = std::max(tables_.run_views, run.views.count);
        tables_.band_blocks = std::max(tables_.band_blocks, std::ssize(bands->blocks));
        own.runs = std::move(bands->runs);
        own.band_table = BandTable(std::move(bands->blocks));
      } else {
        own.block_count = static_cast<int>(plan->forward.size());
        own.blocks = device_.upload<ForwardBlock>(std::exchange(plan->forward, {}));
      }
      own.plan = std::move(*plan);
    }
    return true;
  }

  Device& device_;
  Tables tables_;
};

}  // namespace

std::unique_ptr<Projector> make_planar_projector(Device& device, const ProjectorSetup& setup, Card card) {
  return std::make_unique<PlanarProjector>(device, setup, card);
}

}  // namespace tomobatch::gpu
