// The cone-beam projectors, at sizes that take several blocks, against docs/geometry.md in double.
#include <numeric>

#include "backend_fixture.hpp"
#include "cuda/cone/cone_tiles.hpp"
#include "layer_reference.hpp"

namespace tomobatch::testing {
namespace {

class ConeTest : public OnEachBackend {
 protected:
  struct Products {
    std::string projector;
    Vector forward;
    Vector backward;
  };

  Slab to_device(const Vector& values, Extent extent) {
    return {device().upload<float>(std::vector<float>(values.begin(), values.end())), extent};
  }
  Vector to_host(SlabView slab) {
    const std::vector<float> values = device().download(slab.values, slab.extent.voxels());
    return {values.begin(), values.end()};
  }

  Products products_of(const ProjectorSetup& setup, const Vector& x, const Vector& y) {
    const auto projector = device().make_projector(setup);
    const Slab volume = to_device(x, setup.scan.volume_extent(1));
    const Slab rays = to_device(y, setup.scan.ray_extent(1));
    const Slab forward = device().make_slab(rays.extent, Field::uniform(NAN));
    const Slab backward = device().make_slab(volume.extent, Field::uniform(0));
    const auto projection = projector->open(std::array{4.0F});
    for (int subset = 0; subset < setup.subsets; ++subset) {
      projection->load_volume(volume.field(), Field::uniform(1));
      if (!setup.interpolates()) projection->forward(subset, {.integrals = forward.values});
      projection->load_rays(subset, rays.field(), Field::uniform(0));
      projection->backward(subset, {.volume = backward.values});
    }
    return {projector->name(), to_host(forward), to_host(backward)};
  }

  static ProjectorSetup for_fdk(const Scan& scan) {
    return {scan, 1, precision(), false, BackProjector::interpolating};
  }

  void expect_reference(const Scan& scan, int subsets = 1) {
    const Vector x = random_vector(scan.volume_extent(1).voxels(), -0.5, 1);
    const Vector y = random_vector(scan.ray_extent(1).voxels(), -0.5, 1);
    const Products got = products_of({scan, subsets, precision()}, x, y);
    EXPECT_EQ(got.projector, on_tensor_cores() ? "plain upright cone in halves" : "plain upright cone");
    EXPECT_LT(relative_error(got.forward, ConeReference{scan}.forward(x)), tolerance());
    EXPECT_LT(relative_error(got.backward, ConeReference{scan}.backward(y)), 5e-5);
    EXPECT_LT(relative_error(products_of(for_fdk(scan), x, y).backward, ConeReference{scan}.interpolated(y)), 5e-5);
  }

  /// Both factors have signs, so the product can cancel by chance. Its typical size is the measure.
  void expect_transpose(const Scan& scan, int subsets = 1) {
    const ProjectorSetup setup{scan, subsets, precision()};
    const Vector x = random_vector(scan.volume_extent(1).voxels(), -1, 1);
    const Vector noise = random_vector(scan.ray_extent(1).voxels(), -1, 1);
    const Products got = products_of(setup, x, noise);
    const auto dot = [](const Vector& a, const Vector& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    const double typical = std::sqrt(dot(got.forward, got.forward) / 3);
    EXPECT_NEAR(dot(got.forward, noise), dot(x, got.backward), (on_tensor_cores() ? 2e-3 : 1e-5) * typical);
  }
};

TEST_P(ConeTest, LayersFollowTheirFormula) {
  constexpr int kStep = 13;
  for (const auto& [name, scan] : layered_scans()) {
    SCOPED_TRACE(name);
    const int subsets = name == "many views" ? 2 : 1;
    const Vector x = random_vector(scan.volume_extent(1).voxels(), -0.5, 1);
    Products got = products_of({scan, subsets, precision()}, x, Vector(scan.ray_extent(1).voxels()));
    ASSERT_EQ(got.projector, on_tensor_cores() ? "cone in layers, on tensor cores" : "cone in layers");
    for (std::size_t ray = 0; ray < got.forward.size(); ++ray) got.forward[ray] *= ray % kStep == 0 ? 1 : 0;
    EXPECT_LT(relative_error(got.forward, LayerReference{scan, *plan_layers(scan, subsets)}.forward(x, kStep)),
              tolerance());
  }
}

TEST_P(ConeTest, EveryBackProjectorIsTheTranspose) {
  std::map<std::string, Scan> scans = layered_scans();
  for (const double pitch : {1, 2, 4}) {
    const Scan circle = circular_scan({23, 20, 19}, {30, 21, 26}, pitch, pitch);
    scans.emplace("plain " + std::to_string(pitch), circle);
    scans.emplace("helix " + std::to_string(pitch), as_helix(circle, 12));
    scans.emplace("tilted " + std::to_string(pitch), tilted(circle));
    scans.emplace("steep " + std::to_string(pitch), tilted(circle, 0.8));
  }
  Scan uneven = scans.at("odd");
  uneven.aspect = 1.2, uneven.voxel_height = 0.8, uneven.voxel_size = 0.9;
  scans.emplace("uneven voxels", uneven);
  for (const auto& [name, scan] : scans) {
    SCOPED_TRACE(name);
    expect_transpose(scan);
  }
}

TEST_P(ConeTest, LayersInterpolateSmoothRaysAsThePlainProjectorDoes) {
  const Scan scan = circular_scan({71, 66, 24}, {120, 60, 60}, 2, 2);
  Vector y(scan.ray_extent(1).voxels());
  for (std::size_t ray = 0; ray < y.size(); ++ray) {
    const auto [row, cell] = std::div(static_cast<int>(ray), 120 * 60);
    y[ray] = (1.5 + std::sin(cell)) * (1 + 0.5 * std::sin(0.1 * row));
  }
  const Products got = products_of(for_fdk(scan), Vector(scan.volume_extent(1).voxels()), y);
  EXPECT_EQ(got.projector, on_tensor_cores() ? "cone in layers, on tensor cores" : "cone in layers");
  EXPECT_LT(relative_error(got.backward, ConeReference{scan}.interpolated(y)), 2e-3);
}

TEST_P(ConeTest, LayersInterpolateInHalvesAsInFloat32) {
  if (!on_tensor_cores()) GTEST_SKIP() << "no halves";
  for (const auto& [name, scan] : layered_scans()) {
    const Vector x(scan.volume_extent(1).voxels());
    const Vector y = random_vector(scan.ray_extent(1).voxels(), -1, 1);
    ProjectorSetup exact = for_fdk(scan);
    exact.precision = Precision::float32;
    EXPECT_LT(relative_error(products_of(for_fdk(scan), x, y).backward, products_of(exact, x, y).backward), tolerance())
        << name;
  }
}

TEST_P(ConeTest, LayersTakeTheStepOfEachVoxel) {
  const Scan scan = layered_scans().at("half the pitch");
  const Extent grid = scan.volume_extent(1);
  const Vector y = random_vector(scan.ray_extent(1).voxels(), -1, 1);
  const Vector start = random_vector(grid.voxels());
  const Vector weights = random_vector(grid.voxels());
  const Vector sums = products_of({scan, 1, precision()}, start, y).backward;
  Vector expected = start;
  for (Index i = grid.cells(); i < grid.voxels(); ++i)
    expected[i] = std::clamp(start[i] + weights[i] * sums[i], -1.0, 2.0);

  std::vector<float> is_finished(scan.nz);
  is_finished[0] = 1;
  const Buffer<float> finished = device().upload<float>(is_finished);
  const Slab volume = to_device(start, grid);
  const Slab of_voxels = to_device(weights, grid);
  const auto projector = device().make_projector({scan, 1, precision()});
  const auto projection = projector->open(std::array{4.0F});
  projection->load_rays(0, to_device(y, scan.ray_extent(1)).field(), Field::uniform(0));
  projection->backward(
      0, {volume.values, of_voxels.field(), Field::uniform(1), Field::uniform(-1), Field::uniform(2), finished.get()});
  EXPECT_LT(relative_error(to_host(volume), expected), 1e-5);
}

TEST(LayerPlan, LeavesWideConesFewViewsAndOtherOrbitsToThePlainProjector) {
  const Scan usual = circular_scan({128, 128, 128}, {128, 180, 128}, 2, 2);
  EXPECT_TRUE(plan_layers(usual, 1));
  EXPECT_FALSE(plan_layers(usual, 60));
  EXPECT_FALSE(plan_layers(as_helix(usual, 0), 1));
  Scan wide = usual;
  wide.source_to_axis = 100, wide.source_to_detector = 200;
  EXPECT_FALSE(plan_layers(wide, 1));
}

TEST_P(ConeTest, TakesManyViews) { expect_reference(circular_scan({37, 21, 9}, {41, 263, 11}, 2, 2), 2); }
TEST_P(ConeTest, TakesTallVerticals) { expect_reference(circular_scan({19, 17, 261}, {35, 9, 140}, 1.5, 3.7)); }
TEST_P(ConeTest, TakesManyPlanes) { expect_reference(circular_scan({270, 133, 5}, {290, 7, 6}, 2, 2)); }
TEST_P(ConeTest, TakesAFineDetector) { expect_reference(circular_scan({18, 18, 20}, {150, 5, 130}, 0.3, 0.4)); }
TEST_P(ConeTest, TakesAHelix) { expect_reference(as_helix(circular_scan({20, 24, 150}, {30, 70, 16}, 2, 2), 140)); }

TEST(ConeTiles, AreRefusedForMoreBlocksThanAGridHolds) {
  const auto has_tiles = [](int views) {
    const Scan scan = circular_scan({16, 16, 8}, {16, views, 8}, 2, 2);
    return gpu::plan_cone_tiles(scan, all_views(scan), 200 << 10).has_value();
  };
  EXPECT_TRUE(has_tiles(8 * 65535));
  EXPECT_FALSE(has_tiles(8 * 65535 + 1));
}

INSTANTIATE_TEST_SUITE_P(, ConeTest,
                         ::testing::Values(Backend::cpu, Backend::gpu, Backend::gpu_small_shared, Backend::gpu_float32),
                         backend_name);

}  // namespace
}  // namespace tomobatch::testing
