#include "cuda/cone/cone_projector.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/half_range.hpp"
#include "backend/layered_projector.hpp"
#include "cuda/cone/cone_kernels.hpp"
#include "cuda/cone/layers/layer_kernels.hpp"
#include "cuda/runtime/device_access.hpp"

namespace tomobatch::gpu {
namespace {

struct SubsetTables {
  Buffer<ConeView> views;
  Buffer<int> lines;
  cone::Geometry geometry;
  ConeTiles tiles;
};

struct Tables {
  ConePath path;
  std::vector<SubsetTables> subsets;

  bool in_halves() const { return path == ConePath::halves; }
  std::string name() const {
    return std::array{"plain upright cone in halves", "plain upright cone", "plain general cone"}.at(
        static_cast<int>(path));
  }

  ConeLaunch launch(const Device& device, int subset, float magnitude, float* volume, float* rays) const {
    return {subsets[subset].geometry, path, subsets[subset].tiles, in_halves() ? scale_for(magnitude) : 1, volume, rays,
            stream_of(device)};
  }
};

Tables make_tables(Device& device, const ProjectorSetup& setup, std::size_t shared_bytes) {
  Tables tables{setup.precision == Precision::mixed && !setup.interpolates() ? ConePath::halves : ConePath::floats};
  if (!is_upright(setup.scan)) tables.path = ConePath::general;
  for (const Subset& subset : subsets_along_orbit(setup.scan, setup.subsets)) {
    const std::vector<ConeView> views = lower_cone(setup.scan, subset.lines);
    SubsetTables& own = tables.subsets.emplace_back();
    if (tables.in_halves()) {
      const std::optional<ConeTiles> tiles = plan_cone_tiles(setup.scan, views, shared_bytes);
      own.tiles = tiles.value_or(ConeTiles{});
      if (!tiles) tables.path = ConePath::floats;
    }
    own.views = device.upload<ConeView>(views);
    own.lines = device.upload<int>(subset.lines);
    own.geometry = cone::Geometry::of(setup, own.views.get(), own.lines.get(), static_cast<int>(subset.lines.size()));
  }
  return tables;
}

class ConeProjection final : public Projection {
 public:
  ConeProjection(Device& device, const Tables& tables, float magnitude)
      : device_(device),
        tables_(tables),
        magnitude_(magnitude),
        volume_(zero_operand(device, tables.subsets[0].geometry.volume_cells())),
        rays_(zero_operand(device, tables.subsets[0].geometry.ray_cells())),
        squares_(device.memory().allocate<double>(most_blocks())) {}

  void load_volume(Field volume, Field mask) override {
    cone_load_volume(launch(0), launch(0).geometry.slices, volume, mask);
  }
  void load_rays(int subset, Field rays, Field measured) override { cone_load_rays(launch(subset), rays, measured); }

  void integrate(int subset, float* integrals) override { project(subset, {.integrals = integrals}); }

  std::vector<double> forward(int subset, const RayStep& step) override {
    project(subset, step);
    const std::vector<double> squares = device_.download(squares_.get(), forward_blocks(subset));
    return {std::accumulate(squares.begin(), squares.end(), 0.0)};
  }

  void backward(int subset, const VoxelStep& step) override { cone_backward(launch(subset), step); }

 private:
  void project(int subset, const RayStep& step) {
    (tables_.in_halves() ? half_cone_forward : cone_forward)(launch(subset), step, squares_.get());
  }

  Index forward_blocks(int subset) const {
    return (tables_.in_halves() ? half_cone_forward_blocks : cone_forward_blocks)(launch(subset));
  }

  Index most_blocks() const {
    Index most = 0;
    for (int subset = 0; subset < std::ssize(tables_.subsets); ++subset) most = std::max(most, forward_blocks(subset));
    return most;
  }

  ConeLaunch launch(int subset) const {
    return tables_.launch(device_, subset, magnitude_, volume_.get(), rays_.get());
  }

  Device& device_;
  const Tables& tables_;
  float magnitude_;
  Buffer<float> volume_;
  Buffer<float> rays_;
  Buffer<double> squares_;
};

class ConeProjector final : public Projector {
 public:
  ConeProjector(Device& device, const ProjectorSetup& setup, std::size_t shared_bytes)
      : device_(device), tables_(make_tables(device, setup, shared_bytes)) {}

  std::string name() const override { return tables_.name(); }
  Index stack_size(Index /*systems*/) const override { return 1; }
  std::unique_ptr<Projection> open(std::span<const float> magnitudes) const override {
    return std::make_unique<ConeProjection>(device_, tables_, magnitudes[0]);
  }

 private:
  Device& device_;
  Tables tables_;
};

class ConePatchProjector final : public PatchProjector {
 public:
  ConePatchProjector(Device& device, const ProjectorSetup& setup, std::size_t shared_bytes)
      : device_(device), tables_(make_tables(device, setup, shared_bytes)) {
    std::vector<int> counting(setup.scan.angles.size());
    std::iota(counting.begin(), counting.end(), 0);
    counting_ = device.upload<int>(counting);
  }

  std::string name() const override { return tables_.name(); }

  void clear(const VolumeOperand& operand) const override {
    clear_operand(device_, operand.cells, volume_operand_size(operand.box));
  }

  void load_slices(const VolumeOperand& operand, Range slices, Field volume, Field mask) const override {
    cone_load_volume(launch_in(operand, 0), cone::Heights::of(slices), volume, mask);
  }

  void forward(const VolumeOperand& operand, const Patch& patch, float* integrals,
               Instalment instalment) const override {
    ConeLaunch launch = launch_in(operand, patch.subset);
    launch.geometry = launch.geometry.in(patch, counting_.get(), instalment);
    (tables_.in_halves() ? half_cone_forward : cone_forward)(launch, {.integrals = integrals}, nullptr);
  }

  void backward(const Patch& patch, Field rays, float magnitude, float* room, Range slices,
                float* sums) const override {
    ConeLaunch launch = tables_.launch(device_, patch.subset, magnitude, nullptr, room);
    launch.geometry = launch.geometry.in(patch, counting_.get(), {.is_first = false});
    launch.geometry.slices = cone::Heights::of(slices);
    clear_operand(device_, room, launch.geometry.ray_cells());
    cone_load_rays(launch, rays, Field::uniform(0));
    cone_backward(launch, {.volume = sums});
  }

 private:
  ConeLaunch launch_in(const VolumeOperand& operand, int subset) const {
    ConeLaunch launch = tables_.launch(device_, subset, operand.magnitude, operand.cells, nullptr);
    launch.geometry = launch.geometry.in(operand.box);
    return launch;
  }

  Device& device_;
  Tables tables_;
  Buffer<int> counting_;
};

}  // namespace

std::unique_ptr<Projector> make_cone_projector(Device& device, const ProjectorSetup& setup, std::size_t shared_bytes) {
  if (const auto plans = plan_layers(setup.scan, setup.subsets))
    return layers::make_projector(device, setup, *plans, make_layer_kernels(device, setup, *plans, shared_bytes));
  return std::make_unique<ConeProjector>(device, setup, shared_bytes);
}

std::unique_ptr<PatchProjector> make_cone_patch_projector(Device& device, const ProjectorSetup& setup,
                                                          std::size_t shared_bytes) {
  if (const auto plans = plan_layers(setup.scan, setup.subsets))
    return layers::make_patch_projector(device, setup, *plans, make_layer_kernels(device, setup, *plans, shared_bytes));
  return std::make_unique<ConePatchProjector>(device, setup, shared_bytes);
}

}  // namespace tomobatch::gpu
