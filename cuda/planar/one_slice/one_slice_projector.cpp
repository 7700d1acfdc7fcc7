#include "cuda/planar/one_slice/one_slice_projector.hpp"

#include <algorithm>
#include <numeric>

#include "cuda/planar/one_slice/one_slice_kernels.hpp"
#include "cuda/runtime/device_access.hpp"

namespace tomobatch::gpu {
namespace {

struct SubsetTables {
  Buffer<View> views;
  Buffer<int> lines;
  OneSliceLaunch launch;  // without its operands
};

class OneSliceProjection final : public Projection {
 public:
  OneSliceProjection(Device& device, const std::vector<SubsetTables>& subsets)
      : device_(device),
        subsets_(subsets),
        operands_(zero_operand(
            device, row_cells() + column_cells() + one_slice_residual_cells(largest().view_count, largest().columns))),
        squares_(device.memory().allocate<double>(blocks_of(largest()))) {}

  void load_volume(Field volume, Field mask) override { one_slice_load_volume(launch(0), volume, mask); }
  void load_rays(int subset, Field rays, Field measured) override {
    one_slice_load_rays(launch(subset), rays, measured);
  }

  void integrate(int subset, float* integrals) override {
    one_slice_forward(launch(subset), {.integrals = integrals}, squares_.get());
  }

  std::vector<double> forward(int subset, const RayStep& step) override {
    one_slice_forward(launch(subset), step, squares_.get());
    const std::vector<double> squares = device_.download(squares_.get(), blocks_of(launch(subset)));
    return {std::accumulate(squares.begin(), squares.end(), 0.0)};
  }

  void backward(int subset, const VoxelStep& step) override { one_slice_backward(launch(subset), step); }

 private:
  static Index blocks_of(const OneSliceLaunch& launch) {
    return one_slice_forward_blocks(launch.view_count, launch.columns);
  }
  const OneSliceLaunch& largest() const { return subsets_[0].launch; }
  Index row_cells() const { return largest().rows.cells(); }
  Index column_cells() const { return largest().grid_columns.cells(); }

  OneSliceLaunch launch(int subset) const {
    OneSliceLaunch own = subsets_[subset].launch;
    own.rows.values = operands_.get();
    own.grid_columns.values = own.rows.values + row_cells();
    own.residual = own.grid_columns.values + column_cells();
    own.stream = stream_of(device_);
    return own;
  }

  Device& device_;
  const std::vector<SubsetTables>& subsets_;
  Buffer<float> operands_;  // together, so that one launch clears them
  Buffer<double> squares_;
};

class OneSliceProjector final : public Projector {
 public:
  OneSliceProjector(Device& device, const ProjectorSetup& setup) : device_(device) {
    const Scan& scan = setup.scan;
    const bool has_two_taps = scan.beam == Beam::parallel && scan.aspect <= 1 && scan.voxel_size <= scan.pixel_size;
    for (const Subset& subset : make_subsets(scan, setup.subsets)) {
      SubsetTables& own = subsets_.emplace_back();
      own.views = device.upload<View>(subset.views);
      own.lines = device.upload<int>(subset.lines);
      own.launch = {.views = own.views.get(),
                    .lines = own.lines.get(),
                    .view_count = static_cast<int>(subset.views.size()),
                    .columns = scan.columns,
                    .voxel_size = static_cast<float>(scan.voxel_size),
                    .has_two_taps = has_two_taps,
                    .rows = {scan.nx, scan.ny},
                    .grid_columns = {scan.ny, scan.nx}};
    }
  }

  std::string name() const override { return "one-slice kernel"; }
  Index stack_size(Index /*slices*/) const override { return 1; }
  std::unique_ptr<Projection> open(std::span<const float> /*magnitudes*/) const override {
    return std::make_unique<OneSliceProjection>(device_, subsets_);
  }

 private:
  Device& device_;
  std::vector<SubsetTables> subsets_;
};

}  // namespace

std::unique_ptr<Projector> make_one_slice_projector(Device& device, const ProjectorSetup& setup) {
  return std::make_unique<OneSliceProjector>(device, setup);
}

}  // namespace tomobatch::gpu
