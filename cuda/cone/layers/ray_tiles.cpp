#include "cuda/cone/layers/ray_tiles.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/layer_math.hpp"

namespace tomobatch::gpu {
namespace {

using layers::column_at;
using layers::side_at;

constexpr float kWidestTile = 0.32F;  // radians
/// Copying this many cells of a plane takes a block as long as its products.
constexpr float kCellsPerProducts = 110;
constexpr int kMostTiles = 65535;  // CUDA's limit on a grid's second axis

float angle_of(const LayerView& view, int columns) {
  const layers::Column middle(view, 0.5F * static_cast<float>(columns - 1));
  return std::atan(middle.side / middle.ahead);
}

int stretches_in(const RayTile& tile) {
  return static_cast<int>((tile.last_column - tile.first_column) / tile.columns) + 1;
}

/// Finds stretches that cover all views' columns, and in which no view has more than its slots. Returns the time
/// that the tile takes for each view, or infinity if its windows are too wide.
float fit_stretches(const Scan& scan, const LayerPlan& plan, RayTile& tile) {
  std::vector<float> middles;
  for (const Range planes : cut({0, plan.groups[tile.group].along_y ? scan.ny : scan.nx}, plan.strip_planes))
    middles.push_back(layers::Strip{.planes = layers::Span::of(planes)}.middle());
  const LayerView& middle_view = plan.views[tile.middle_view()];
  const auto last_column = static_cast<float>(scan.columns - 1);
  const auto slots = static_cast<float>(kFanThreads >> tile.slot_bits);
  const float half_strip = 0.5F * static_cast<float>(plan.strip_planes);

  Interval<float> columns{0, last_column};
  for (const int view : std::span(tile.views, tile.count)) {
    for (const float plane : middles) {
      columns.low = std::min(columns.low, column_at(middle_view, side_at(plan.views[view], 0, plane), plane));
      columns.high =
          std::max(columns.high, column_at(middle_view, side_at(plan.views[view], last_column, plane), plane));
    }
  }
  // All of these are greatest at an end of the detector.
  float densest = 1;  // columns of a view for one of the middle view
  float widest = 0;   // sides for one of those
  float fringe = 0;   // what turning and a ray's reach add to a window
  for (const int view : std::span(tile.views, tile.count)) {
    for (const float plane : middles) {
      for (const float first : {columns.low - 1, columns.high + 1 - slots}) {
        const float one = side_at(middle_view, first, plane);
        const float other = side_at(middle_view, first + slots, plane);
        const Interval<float> own{column_at(plan.views[view], one, plane), column_at(plan.views[view], other, plane)};
        densest = std::max(densest, (own.high - own.low) / slots);
        widest = std::max(widest, std::abs(other - one) / slots);
        for (const auto& [column, of_middle] : {std::pair(own.low, first), std::pair(own.high, first + slots)}) {
          const layers::Column rays(plan.views[view], column);
          const layers::Column others(middle_view, of_middle);
          fringe = std::max(fringe, half_strip * std::abs(rays.side / rays.ahead - others.side / others.ahead) +
                                        rays.reach() / std::abs(rays.ahead));
        }
      }
    }
  }
  constexpr float kSpare = 1.01F;
  const auto spreading = static_cast<float>(1.1 + plan.most_slant);
  tile.first_column = columns.low - 1;
  tile.last_column = columns.high + 1;
  tile.columns = std::min(slots / (kSpare * densest), (kWidestWindow - 20 - 2 * fringe) / (spreading * widest));
  if (!(tile.columns >= 2)) return INFINITY;
  tile.stretches = stretches_in(tile);
  const float window = tile.columns * (1 + widest) / 2 + 2 * fringe;
  return static_cast<float>(tile.stretches) * (1 + window / kCellsPerProducts) / static_cast<float>(tile.count);
}

/// The largest share of a block's slots or of its window that any of a tile's stretches takes.
float fullest_stretch(const Scan& scan, const LayerPlan& plan, const RayTile& tile) {
  constexpr float kWindow = kWidestWindow / 16 * 16 - 2;  // NOLINT(bugprone-integer-division)
  const float slots = static_cast<float>(kFanThreads >> tile.slot_bits) - 0.05F;
  const auto last_column = static_cast<float>(scan.columns - 1);
  float fullest = 0;
  for (const Range planes : cut({0, plan.groups[tile.group].along_y ? scan.ny : scan.nx}, plan.strip_planes)) {
    const float middle = layers::Strip{.planes = layers::Span::of(planes)}.middle();
    const float half = 0.5F * static_cast<float>(planes.count - 1);
    const auto edge = [&](int stretch) {
      const float column = std::min(tile.first_column + static_cast<float>(stretch) * tile.columns, tile.last_column);
      return side_at(plan.views[tile.middle_view()], column, middle);
    };
    for (int stretch = 0; stretch < tile.stretches; ++stretch) {
      const std::array sides{edge(stretch), edge(stretch + 1)};
      Interval<float> slopes{INFINITY, -INFINITY};
      for (const int view : std::span(tile.views, tile.count)) {
        const std::array ends{column_at(plan.views[view], sides[0], middle),
                              column_at(plan.views[view], sides[1], middle)};
        if (ends[1] < 0 || ends[0] > last_column + 1) continue;
        fullest = std::max(fullest, (ends[1] - ends[0]) / slots);
        for (const float column : ends) {
          const layers::Column rays(plan.views[view], std::clamp(column, 0.0F, last_column));
          slopes = {std::min(slopes.low, rays.side / rays.ahead), std::max(slopes.high, rays.side / rays.ahead)};
        }
      }
      if (slopes.low > slopes.high) continue;
      const float reach = std::max({1.0F, -slopes.low, slopes.high});
      fullest =
          std::max(fullest, (std::abs(sides[1] - sides[0]) + half * (slopes.high - slopes.low) + 2 * reach) / kWindow);
    }
  }
  return fullest;
}

/// fit_stretches only estimates, and in a wide fan a block may overflow. Returns whether shorter stretches mend that.
bool shorten_to_fit(const Scan& scan, const LayerPlan& plan, RayTile& tile) {
  while (tile.columns >= 2) {
    tile.stretches = stretches_in(tile);
    const float fullest = fullest_stretch(scan, plan, tile);
    if (fullest <= 1) return true;
    tile.columns /= 1.01F * fullest;
  }
  return false;
}

bool fits_backward(const Scan& scan, const LayerPlan& plan, const LayerView& view) {
  const bool along_y = plan.groups[view.group].along_y;
  float least_step = INFINITY;
  for (const int side : {0, (along_y ? scan.nx : scan.ny) - 1}) {
    for (const int plane : {0, (along_y ? scan.ny : scan.nx) - 1}) {
      least_step = std::min(least_step,
                            std::abs(layers::offset_step(view, static_cast<float>(side), static_cast<float>(plane))));
    }
  }
  const float reach =
      std::max(layers::Column(view, 0).reach(), layers::Column(view, static_cast<float>(scan.columns)).reach());
  return (2 * kFanBlockSide + 2) * reach <
         (kWidestWindow / 16 * 16 - 2) * least_step;  // NOLINT(bugprone-integer-division)
}

}  // namespace

bool has_narrow_shadows(const Scan& scan, const LayerPlan& plan) {
  return std::ranges::all_of(plan.views, [&](const LayerView& view) { return fits_backward(scan, plan, view); });
}

std::optional<std::vector<RayTile>> plan_ray_tiles(const Scan& scan, const LayerPlan& plan) {
  const auto angle = [&](int view) { return angle_of(plan.views[view], scan.columns); };
  std::vector<RayTile> tiles;
  for (int group = 0; group < std::ssize(plan.groups); ++group) {
    std::vector<int> views(plan.groups[group].views);
    std::iota(views.begin(), views.end(), plan.groups[group].first_view);
    std::ranges::sort(views, {}, angle);
    for (auto first = views.begin(); first != views.end(); first += tiles.back().count) {
      const auto near = std::ranges::upper_bound(first, views.end(), angle(*first) + kWidestTile, {}, angle);
      const int close = static_cast<int>(std::min<Index>(near - first, kMostTileViews));
      std::optional<RayTile> best;
      float least_time = INFINITY;
      for (const auto& [slot_bits, most] : {std::pair(2, 1), {2, 4}, {3, 8}, {4, kMostTileViews}}) {
        RayTile tile{.count = std::min(close, most), .slot_bits = slot_bits, .group = group};
        std::copy_n(first, tile.count, tile.views);
        if (const float time = fit_stretches(scan, plan, tile); time < least_time) least_time = time, best = tile;
      }
      if (!best || !shorten_to_fit(scan, plan, *best)) return std::nullopt;
      tiles.push_back(*best);
    }
  }
  return tiles.size() <= kMostTiles ? std::optional(tiles) : std::nullopt;
}

}  // namespace tomobatch::gpu
