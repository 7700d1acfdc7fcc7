#include "cuda/cone/layers/layer_kernels.hpp"

#include <algorithm>

#include "cuda/cone/layers/launches.hpp"
#include "cuda/runtime/device_access.hpp"

namespace tomobatch::gpu {
namespace {

struct SubsetTiles {
  std::vector<RayTile> on_host;
  Buffer<RayTile> on_device;
};

class GpuLayerKernels final : public layers::Kernels {
 public:
  /// Only a forward projection in halves needs tiles.
  GpuLayerKernels(Device& device, bool in_halves, std::vector<SubsetTiles> tiles = {})
      : device_(device), in_halves_(in_halves), tiles_(std::move(tiles)) {}

  bool in_halves() const override { return in_halves_; }

  void load_strip(const layers::StripVoxels& voxels, layers::BoxPlaces places, Field volume,
                  Field mask) const override {
    launch_load_strip(stream_of(device_), voxels, places, volume, mask);
  }

  void store_strip(const layers::StripVoxels& voxels, layers::BoxPlaces places, const VoxelStep& step,
                   bool takes_step) const override {
    launch_store_strip(stream_of(device_), voxels, places, step, takes_step);
  }

  void forward(const layers::Batch& batch) const override {
    const LayerLaunch launch{batch, in_halves(), stream_of(device_)};
    launch_shear(launch);
    if (!in_halves()) return launch_float_fan(launch);
    const auto& [all, on_device] = tiles_[batch.subset];
    const auto first = std::ranges::lower_bound(all, batch.groups.first, {}, &RayTile::group);
    const auto end = std::ranges::lower_bound(all, batch.groups.end(), {}, &RayTile::group);
    launch_tensor_fan(launch, on_device.get() + (first - all.begin()), static_cast<int>(end - first),
                      std::ranges::max_element(first, end, {}, &RayTile::stretches)->stretches);
  }

  void backward(const layers::Batch& batch, bool starts) const override {
    const LayerLaunch launch{batch, in_halves(), stream_of(device_)};
    launch_rows_back(launch);
    (in_halves() ? launch_tensor_fan_back : launch_float_fan_back)(launch);
    launch_shear_back(launch, starts);
  }

 private:
  Device& device_;
  bool in_halves_;
  std::vector<SubsetTiles> tiles_;
};

std::vector<SubsetTiles> tiles_for(Device& device, const Scan& scan, const std::vector<LayerPlan>& plans) {
  std::vector<SubsetTiles> all;
  for (const LayerPlan& plan : plans) {
    const std::optional<std::vector<RayTile>> tiles = plan_ray_tiles(scan, plan);
    if (!tiles) return {};
    all.push_back({*tiles, device.upload<RayTile>(*tiles)});
  }
  return all;
}

}  // namespace

std::unique_ptr<layers::Kernels> make_layer_kernels(Device& device, const ProjectorSetup& setup,
                                                    const std::vector<LayerPlan>& plans, std::size_t shared_bytes) {
  const bool may_use_halves =
      setup.precision == Precision::mixed && shared_bytes >= kFanSharedBytes &&
      std::ranges::all_of(plans, [&](const LayerPlan& plan) { return has_narrow_shadows(setup.scan, plan); });
  if (!may_use_halves || setup.interpolates()) return std::make_unique<GpuLayerKernels>(device, may_use_halves);
  std::vector<SubsetTiles> tiles = tiles_for(device, setup.scan, plans);
  const bool has_tiles = !tiles.empty();
  return std::make_unique<GpuLayerKernels>(device, has_tiles, std::move(tiles));
}

}  // namespace tomobatch::gpu
