// The blocks of the cone's forward fan on tensor cores must hold their rays, or the kernel stops.
#include "cuda/cone/layers/ray_tiles.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace tomobatch::testing {
namespace {

/// Where a column's ray crosses a plane, from its view in double.
double side_of(const ConeView& view, bool along_y, double column, double plane) {
  const Vector3 ray = view.ray(column, 0);
  return along_y ? view.source.x + (plane - view.source.y) * ray.x / ray.y
                 : view.source.y + (plane - view.source.x) * ray.y / ray.x;
}

void expect_room(const Scan& scan, const LayerPlan& plan, const gpu::RayTile& tile, Range planes) {
  const std::vector<ConeView> views = lower_cone(scan, plan.lines);
  const bool along_y = plan.groups[tile.group].along_y;
  const double middle = 0.5 * static_cast<double>(planes.first + planes.end() - 1);
  for (int stretch = 0; stretch < tile.stretches; ++stretch) {
    const auto edge = [&](int index) {
      const double column = std::min<double>(tile.first_column + index * double{tile.columns}, tile.last_column);
      return side_of(views[tile.middle_view()], along_y, column, middle);
    };
    std::map<Index, Interval<double>> windows{{planes.first, {INFINITY, -INFINITY}},
                                              {planes.end() - 1, {INFINITY, -INFINITY}}};
    for (const int view : std::span(tile.views, tile.count)) {
      int rays = 0;
      int on_detector = 0;
      for (int column = -64; column < scan.columns + 64; ++column) {
        const double side = side_of(views[view], along_y, column, middle);
        if ((side - edge(stretch)) * (side - edge(stretch + 1)) > 0) continue;
        ++rays;
        if (column < 0 || column >= scan.columns) continue;
        ++on_detector;
        for (auto& [plane, window] : windows) {
          const double own = side_of(views[view], along_y, column, static_cast<double>(plane));
          window = {std::min(window.low, own), std::max(window.high, own)};
        }
      }
      EXPECT_LE(on_detector > 0 ? rays : 0, gpu::kFanThreads >> tile.slot_bits);
    }
    for (const auto& [plane, window] : windows) EXPECT_LT(window.high - window.low + 7, gpu::kWidestWindow);
  }
}

TEST(RayTilesTest, HoldTheirRaysInWideFans) {
  std::mt19937 random(1);
  const auto real = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  int planned = 0;
  for (int round = 0; round < 60; ++round) {
    Scan scan = standard_scan(64 + round % 5 * 23, 30 + round % 3 * 25);
    for (double& angle : scan.angles) angle *= 2;
    scan.beam = Beam::cone;
    scan.source_to_axis = scan.source_to_detector = round == 0 ? 100 : scan.nx * real(1.3, 2.5);
    scan.pixel_size = round == 0 ? 1 : real(0.6, 1.4);
    scan.slice_window = scan.row_window = {0, scan.nz = scan.rows = 48};
    scan.center_row = 23.5;
    const auto plans = plan_layers(scan, 1);
    const auto tiles = plans ? gpu::plan_ray_tiles(scan, plans->front()) : std::nullopt;
    if (!plans || !tiles) continue;
    ++planned;
    SCOPED_TRACE(round);
    for (const gpu::RayTile& tile : *tiles) {
      for (const Range planes : cut({0, scan.nx}, plans->front().strip_planes))
        expect_room(scan, plans->front(), tile, planes);
    }
  }
  EXPECT_GT(planned, 20);
}

}  // namespace
}  // namespace tomobatch::testing
