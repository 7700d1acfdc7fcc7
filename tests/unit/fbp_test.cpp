// The two halves of filtered back projection, against docs/geometry.md in double.
#include "backend_fixture.hpp"
#include "scans.hpp"
#include "solvers/fbp_transpose.hpp"

namespace tomobatch::testing {
namespace {

using ConvolutionTest = OnEachBackend;

TEST_P(ConvolutionTest, EqualsThePlainSumForLinesOfAnyLength) {
  const auto weight = [](int distance) { return std::sin(0.7 * distance + 1) / (1 + std::abs(distance)); };
  for (const auto& [inputs, outputs] : std::vector<std::pair<int, int>>{
           {1, 2}, {150, 214}, {256, 3}, {545, 772}, {1024, 1450}, {2048, 2898}, {4097, 5797}, {9001, 40}, {7, 9000}}) {
    const ConvolutionPlan plan(inputs, outputs);
    const std::vector<Vector> lines = random_slices({inputs, 1, 9}, -1, 1);
    const Slab source = upload(lines, {inputs, 1, 1});
    const Slab target = device().make_slab({outputs, 1, 9}, Field::uniform(NAN));
    const auto spectra = device().upload<fourier::Complex<float>>(plan.spectra(weight));
    device().convolve({plan, spectra.get(), source, target});
    const Vector last = download(target).back();

    Vector weights;
    for (int distance = 1 - inputs; distance < outputs; ++distance) weights.push_back(weight(distance));
    Vector expected(outputs);
    for (int to = 0; to < outputs; ++to) {
      for (int from = 0; from < inputs; ++from) expected[to] += lines[8][from] * weights[to - from + inputs - 1];
    }
    EXPECT_LT(relative_error(last, expected), 5e-6) << inputs;

    const std::vector<Vector> together = download(target);
    device().convolve({plan, spectra.get(), source.slices({5, 1}), target.slices({0, 1})});
    EXPECT_TRUE(download(target)[0] == together[5]) << inputs;
  }
}

ON_EACH_DEVICE(ConvolutionTest);

Vector interpolated_views(const Scan& scan, const Vector& rays) {
  Vector volume;
  for (int cell = 0; cell < scan.nx * scan.ny; ++cell) {
    const auto [j, i] = std::div(cell, scan.nx);
    const double x = (i - 0.5 * (scan.nx - 1)) * scan.voxel_size;
    const double y = (j - 0.5 * (scan.ny - 1)) * scan.voxel_size;
    double& sum = volume.emplace_back();
    for (std::size_t view = 0; view < scan.angles.size(); ++view) {
      const double cosine = std::cos(scan.angles[view]);
      const double sine = std::sin(scan.angles[view]);
      const double zoom = scan.beam == Beam::fan ? 1 / (1 + (y * cosine - x * sine) / scan.source_to_axis) : 1;
      const double place = scan.center + zoom * scan.magnification() * (x * cosine + y * sine) / scan.pixel_size;
      for (const double column : {std::floor(place), std::floor(place) + 1}) {
        if (column >= 0 && column < scan.columns)
          sum += zoom * zoom * (1 - std::abs(column - place)) * rays[view * scan.columns + static_cast<int>(column)];
      }
    }
  }
  return volume;
}

class InterpolationTest : public OnEachBackend {
 protected:
  std::vector<Vector> back_project(const Scan& scan, const std::vector<Vector>& rays) {
    const auto projector = device().make_projector({scan, 1, precision(), false, BackProjector::interpolating});
    const Slab filtered = upload(rays, scan.ray_extent(1));
    const Slab volume = device().make_slab(scan.volume_extent(std::ssize(rays)), Field::uniform(0));
    for (const Range stack : stacks(*projector, std::ssize(rays))) {
      const auto projection = projector->open(std::vector<float>(stack.count, 1));
      projection->load_rays(0, filtered.slices(stack).field(), Field::uniform(0));
      projection->backward(0, {.volume = volume.slices(stack).values});
    }
    name_ = projector->name();
    return download(volume);
  }

  void expect_reference(const Scan& scan, Index slices) {
    const std::vector<Vector> rays = random_slices(scan.ray_extent(slices), -1, 1);
    const std::vector<Vector> got = back_project(scan, rays);
    for (const Index slice : {Index{0}, slices / 2, slices - 1})
      EXPECT_LT(relative_error(got[slice], interpolated_views(scan, rays[slice])), tolerance()) << slice;
    EXPECT_TRUE(back_project(scan, {rays[slices / 2]})[0] == got[slices / 2]);
  }

  std::string name_;
};

TEST_P(InterpolationTest, MatchesTheReferenceWithTheSameBitsInAnyStack) {
  for (const auto& [name, scan] : awkward_scans()) {
    SCOPED_TRACE(name);
    for (const Index slices : {25, 49}) expect_reference(scan, slices);
    EXPECT_EQ(name_ == "tensor cores", on_tensor_cores());
  }
  for (int round = 0; round < 20; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    expect_reference(random_scan(random()), 1 + round % 4 * 43);
  }
  expect_reference(with_grid(standard_scan(600, 9), 12, 14, 40), 3);
  expect_reference(with_grid(standard_scan(12, 9), 300, 280, 0.03), 3);
}

INSTANTIATE_TEST_SUITE_P(, InterpolationTest,
                         ::testing::Values(Backend::cpu, Backend::gpu, Backend::gpu_warps, Backend::gpu_small_shared,
                                           Backend::gpu_float32, Backend::gpu_untiled),
                         backend_name);

class FbpTransposeTest : public OnEachBackend {
 protected:
  /// <B p, x> = <p, B' x>, for values with signs.
  void expect_transpose(const Scan& scan, Index systems) {
    const FbpSetup setup{scan, Filter::hamming, 3};
    const Extent rays = scan.ray_extent(systems);
    const Extent grid = scan.volume_extent(systems);
    const std::vector<Vector> p = random_slices(rays, -1, 1);
    const std::vector<Vector> x = random_slices(grid, -1, 1);
    const Slab image = device().make_slab(grid, Field::uniform(0));
    Fbp(device(), setup).add(upload(p, rays), {0, rays.slices}, image, {0, grid.slices});
    const Slab gradient = device().make_slab(rays, Field::uniform(NAN));
    FbpTranspose(device(), setup).apply(upload(x, grid), gradient);

    const auto dot = [](const std::vector<Vector>& a, const std::vector<Vector>& b) {
      double sum = 0;
      for (std::size_t i = 0; i < a.size(); ++i) sum = std::inner_product(a[i].begin(), a[i].end(), b[i].begin(), sum);
      return sum;
    };
    const std::vector<Vector> made = download(image);
    EXPECT_NEAR(dot(made, x), dot(p, download(gradient)), 3e-4 * std::sqrt(dot(made, made)));
  }
};

TEST_P(FbpTransposeTest, HoldsInAPlane) {
  for (const auto& [name, scan] : awkward_scans()) {
    SCOPED_TRACE(name);
    for (const Index slices : {2, 8}) expect_transpose(scan, slices);
  }
  expect_transpose(standard_scan(9, 7), 70);
}

TEST_P(FbpTransposeTest, HoldsForAConeInLayersAndWithout) {
  for (const int side : {64, 12}) {
    Scan scan = standard_scan(side, 2 * side);
    scan.beam = Beam::cone;
    scan.source_to_axis = scan.source_to_detector = 3 * side;
    scan.rows = 37, scan.nz = 33, scan.center_row = 17.3;
    scan.row_window = {0, scan.rows}, scan.slice_window = {0, scan.nz};
    EXPECT_EQ(plan_layers(FbpFilter::widened(scan), 1).has_value(), side == 64);
    expect_transpose(scan, 1);
  }
}

ON_EACH_DEVICE(FbpTransposeTest);

}  // namespace
}  // namespace tomobatch::testing
