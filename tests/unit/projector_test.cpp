#include "backend_fixture.hpp"
#include "cuda/planar/warpgroups/band_plan.hpp"
#include "partition/supersampling.hpp"
#include "scans.hpp"

namespace tomobatch::testing {
namespace {

class ProjectorTest : public OnEachBackend {
 protected:
  struct Products {
    std::vector<Vector> rays;     // A x
    std::vector<Vector> volumes;  // A' y
  };

  Products project(const Projector& projector, const ProjectorSetup& setup, const std::vector<Vector>& x,
                   const std::vector<Vector>& y) {
    const Slab volume = upload(x, setup.scan.volume_extent(1));
    const Slab rays = upload(y, setup.scan.ray_extent(1));
    const Slab forward = device().make_slab(rays.extent, Field::uniform(NAN));
    const Slab integrated = device().make_slab(rays.extent, Field::uniform(NAN));
    const Slab backward = device().make_slab(volume.extent, Field::uniform(0));
    for (const Range batch : stacks(projector, std::ssize(x))) {
      const auto projection = projector.open(std::vector<float>(batch.count, 4));
      for (int subset = 0; subset < setup.subsets; ++subset) {
        projection->load_volume(volume.slices(batch).field(), Field::uniform(1));
        projection->forward(subset, {.integrals = forward.slices(batch).values});
        projection->integrate(subset, integrated.slices(batch).values);
        projection->load_rays(subset, rays.slices(batch).field(), Field::uniform(0));
        projection->backward(subset, {.volume = backward.slices(batch).values});
        if (setup.subsets > 1) continue;
        const Slab spread = device().make_slab(volume.extent.with_slices(batch.count), Field::uniform(NAN));
        EXPECT_TRUE(!projection->spread(subset, spread.values) || download(spread) == download(backward.slices(batch)));
      }
    }
    EXPECT_TRUE(download(integrated) == download(forward));
    return {download(forward), download(backward)};
  }

  /// Returns the projector's name.
  std::string expect_reference(const Scan& scan, Index slices, int subsets = 1, int supersampling = 1) {
    const ProjectorSetup setup = projector_setup(scan, subsets);
    const auto projector = make_projector(device(), setup, supersampling);
    const std::vector<Vector> x = random_slices(scan.volume_extent(slices), -0.5, 1);
    const std::vector<Vector> y = random_slices(scan.ray_extent(slices), -0.5, 1);
    const Products got = project(*projector, setup, x, y);
    const SystemMatrix matrix(scan, supersampling);
    for (Index slice = 0; slice < slices; ++slice) {
      SCOPED_TRACE("slice " + std::to_string(slice));
      EXPECT_LT(relative_error(got.rays[slice], matrix.forward(x[slice])), tolerance());
      EXPECT_LT(relative_error(got.volumes[slice], matrix.backward(y[slice])), tolerance());
      const double scale = std::sqrt(dot(got.rays[slice], got.rays[slice]) * dot(y[slice], y[slice]));
      EXPECT_NEAR(dot(got.rays[slice], y[slice]), dot(x[slice], got.volumes[slice]), tolerance() * scale)
          << "not adjoint";
      if (HasFailure()) break;
    }
    return projector->name();
  }

  void expect_same_bits(const Scan& scan, Index slices, const std::vector<int>& chosen) {
    const ProjectorSetup setup = projector_setup(scan);
    const auto projector = device().make_projector(setup);
    const std::vector<Vector> x = random_slices(scan.volume_extent(slices));
    const std::vector<Vector> y = random_slices(scan.ray_extent(slices));
    const Products together = project(*projector, setup, x, y);
    for (const int slice : chosen) {
      const Products alone = project(*projector, setup, {x[slice]}, {y[slice]});
      EXPECT_TRUE(alone.rays[0] == together.rays[slice]);
      EXPECT_TRUE(alone.volumes[0] == together.volumes[slice]);
    }
  }
};

TEST_P(ProjectorTest, MatchesTheReferenceOnAwkwardScans) {
  for (const auto& [name, scan] : awkward_scans()) {
    SCOPED_TRACE(name);
    for (const Index slices : {2, 25, 49}) {
      const std::string projector = expect_reference(scan, slices);
      EXPECT_EQ(projector == "tensor cores", on_tensor_cores());
      EXPECT_EQ(projector == "float32 tiles", GetParam() == Backend::gpu_float32);
    }
  }
}

TEST_P(ProjectorTest, MatchesTheReferenceOnRandomScans) {
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    expect_reference(random_scan(random()), 1 + round % 4 * 17);
  }
}

TEST_P(ProjectorTest, MatchesTheReferenceWithManyViews) {
  if (!on_tensor_cores()) GTEST_SKIP() << "only tensor cores take other kernels for close views";
  for (const auto& [name, scan] : awkward_scans()) {
    SCOPED_TRACE(name);
    expect_reference(with_many_views(scan, 0.004), 2);
  }
  for (int round = 0; round < 20; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    expect_reference(with_many_views(random_scan(random()), 0.001 * round), 1 + round % 4 * 17);
  }
  expect_reference(standard_scan(35, 129), 195);
  // Far from the axis, neighbouring views spread over several products.
  expect_reference(with_grid(standard_scan(60, 200), 50, 700, 1), 3);
  expect_reference(as_fan(with_grid(standard_scan(90, 300), 400, 40, 1), 600, 900), 128);
}

TEST_P(ProjectorTest, MatchesTheReferenceInBands) {
  if (GetParam() != Backend::gpu) GTEST_SKIP() << "only warpgroups take bands";
  for (const auto& [name, scan] : banded_scans()) {
    SCOPED_TRACE(name);
    expect_reference(scan, 2);
  }
  for (int round = 0; round < 20;) {
    const Scan scan = random_scan(random(), 3);
    if (!gpu::choose_bands({scan})) continue;
    SCOPED_TRACE("round " + std::to_string(round));
    expect_reference(scan, 1 + round++ % 4 * 17);
  }
  for (const Index slices : {1, 25}) expect_reference(standard_scan(130, 110), slices, 3);
  expect_same_bits(banded_scans().at("square"), 180, {3, 101, 179});
  // These batches are padded, and sum fewer views at once.
  for (const Index slices : {24, 48, 97}) expect_same_bits(banded_scans().at("fan"), slices, {0, 23});
}

TEST_P(ProjectorTest, GivesOneSliceTheSameBitsInBandsWhoseTableDoesNotFit) {
  if (GetParam() != Backend::gpu) GTEST_SKIP() << "only warpgroups take bands";
  const ProjectorSetup setup = projector_setup(very_sparse_scan());
  const std::vector<Vector> x = random_slices(setup.scan.volume_extent(2));
  const std::vector<Vector> y = random_slices(setup.scan.ray_extent(2));
  const auto projector = device().make_projector(setup);
  // In this order, or the batch of two would leave the whole table on the device.
  const Products alone = project(*projector, setup, {x[1]}, {y[1]});
  const Products again = project(*projector, setup, {x[0]}, {y[0]});
  const Products together = project(*projector, setup, x, y);
  EXPECT_TRUE(alone.rays[0] == together.rays[1]);
  EXPECT_TRUE(again.rays[0] == together.rays[0]);
  EXPECT_LT(relative_error(alone.rays[0], SystemMatrix(setup.scan, 1).forward(x[1])), tolerance());
}

TEST_P(ProjectorTest, TakesAnyNumberOfSlices) {
  for (const Index slices : {1, 8, 16, 17, 30, 33, 50, 65, 90, 131}) expect_reference(standard_scan(35, 29), slices);
}

TEST_P(ProjectorTest, ServesVoxelsFarFromThePitch) {
  expect_reference(with_grid(standard_scan(600, 9), 12, 14, 40), 3);
  expect_reference(with_grid(standard_scan(12, 9), 300, 280, 0.03), 3);
}

TEST_P(ProjectorTest, SubsetsAddUpToTheWhole) { expect_reference(standard_scan(45, 41), 3, 6); }

TEST_P(ProjectorTest, SupersamplingAveragesRays) {
  expect_reference(standard_scan(41, 30), 3, 1, 2);
  expect_reference(as_fan(standard_scan(30, 22), 100, 150), 2, 4, 3);
}

TEST_P(ProjectorTest, ASliceHasTheSameBitsInAnyBatch) {
  for (const Scan& scan : {standard_scan(70, 64), awkward_scans().at("wide fan")})
    expect_same_bits(scan, 90, {0, 37, 69});
  for (const Scan& scan : {standard_scan(50, 140), as_fan(standard_scan(50, 200), 90, 120)})
    expect_same_bits(scan, 180, {3, 101, 179});
}

ON_EACH_PROJECTOR(ProjectorTest);

}  // namespace
}  // namespace tomobatch::testing
