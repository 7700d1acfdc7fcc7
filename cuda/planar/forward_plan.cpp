#include "cuda/planar/forward_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

namespace tomobatch::gpu {
namespace {

constexpr double kWidestBundle = 0.45;  // radians; beyond it, views have no common axis to march along
constexpr float kLeastSharpness = 0.5F;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Neighbouring views that share blocks.
struct Bundle {
  int first_view;
  int views;
  int view_slots;
  int views_per_warp;
  double cost = 0;         // per ray
  bool is_sparse = false;  // cheaper by octets
  int ray_tile_views = 0;  // unless it is for warps

  int columns() const { return (ray_tile_views > 0 ? kBlockCells : kForwardRays) / view_slots; }
};

/// The lines on which start + line slope is at least `limit`.
Interval<double> lines_above(double start, double slope, double limit) {
  if (slope == 0)
    return start >= limit ? Interval<double>{-kInfinity, kInfinity} : Interval<double>{kInfinity, -kInfinity};
  const double crossing = (limit - start) / slope;
  return slope > 0 ? Interval<double>{crossing, kInfinity} : Interval<double>{-kInfinity, crossing};
}

void widen(Interval<double>& hull, Interval<double> other) {
  hull = {std::min(hull.low, other.low), std::max(hull.high, other.high)};
}

Interval<double> positions(const std::vector<RayPath>& rays, int line) {
  Interval<double> hull{kInfinity, -kInfinity};
  for (const RayPath& ray : rays) {
    const double position = ray.start + static_cast<double>(ray.slope) * line;
    widen(hull, {position, position});
  }
  return hull;
}

class ForwardPlanner {
 public:
  ForwardPlanner(const Scan& scan, const Subset& subset, int ring_rows, int box_rows)
      : scan_(scan), subset_(subset), ring_rows_(ring_rows), box_rows_(box_rows) {}

  std::optional<std::vector<ForwardBlock>> plan() const {
    std::vector<ForwardBlock> blocks;
    for (int view = 0, end = 0; view < std::ssize(subset_.views); view += blocks.back().views) {
      if (view == end) end = end_of_stretch(view);
      std::vector<Bundle> choices = bundles_of(view, end);
      // Left to the warps, the last few views would be a few long blocks with the card to themselves.
      if (!blocks.empty() && blocks.back().ray_tile_views > 0) {
        std::stable_partition(choices.begin(), choices.end(), [&](const Bundle& bundle) {
          return bundle.ray_tile_views > 0 && view + bundle.views == end;
        });
      }
      if (!std::ranges::any_of(choices, [&](const Bundle& bundle) { return append_blocks(bundle, blocks); })) return {};
    }
    // Blocks that run together should read the same voxels, so that they find them in the L2 cache.
    constexpr double kArcTogether = 0.25;  // radians
    constexpr int kViewsTogether = 64;
    std::ranges::stable_sort(blocks, {}, [&](const ForwardBlock& block) {
      return std::tuple(block.first_view / kViewsTogether,
                        std::floor((subset_.angles[block.first_view] -
                                    subset_.angles[block.first_view / kViewsTogether * kViewsTogether]) /
                                   kArcTogether),
                        block.first_column);
    });
    // A few views that are left over have wide windows, and take several times as long. They must not come last.
    const int most_slots = std::ranges::max(blocks, {}, &ForwardBlock::view_slots).view_slots;
    std::stable_partition(blocks.begin(), blocks.end(),
                          [&](const ForwardBlock& block) { return block.view_slots < most_slots; });
    return blocks;
  }

 private:
  /// No bundle reaches past this view. Warpgroups march rays only along their main axis, which changes at a diagonal.
  int end_of_stretch(int first) const {
    const std::vector<View>& views = subset_.views;
    if (box_rows_ == 0 || scan_.beam != Beam::parallel) return static_cast<int>(views.size());
    const auto turns = [&](const View& view) { return view.crosses_rows(0) != views[first].crosses_rows(0); };
    return static_cast<int>(std::find_if(views.begin() + first, views.end(), turns) - views.begin());
  }

  /// The ways to bundle views from `first` on and before `end`, the cheapest first.
  std::vector<Bundle> bundles_of(int first, int end) const {
    std::vector<Bundle> bundles;
    for (int slots = kMostViewSlots; slots >= 1; slots /= 2) {
      for (int views = std::min(slots, end - first); views >= 1; --views) {
        const double span = subset_.angles[first + views - 1] - subset_.angles[first];
        if (span > kWidestBundle) continue;
        for (int per_warp = std::min(slots, 4); per_warp >= 1; per_warp /= 2) {
          bundles.push_back({first, views, slots, per_warp});
          bundles.back().cost = estimate_cost(bundles.back(), span);
        }
        for (const int per_ray_tile : {slots, slots / 2}) {
          if (box_rows_ == 0 || per_ray_tile < 1 || per_ray_tile > 8) continue;
          bundles.push_back({.first_view = first,
                             .views = views,
                             .view_slots = slots,
                             .views_per_warp = std::min(per_ray_tile, 2),
                             .ray_tile_views = per_ray_tile});
          bundles.back().cost = estimate_cost(bundles.back(), span);
        }
      }
    }
    std::ranges::stable_sort(bundles, {}, &Bundle::cost);
    return bundles;
  }

  /// Sets `is_sparse`, and gives the clock cycles a ray and line, from the typical distances between the rays of a
  /// tile, a warp and a block.
  double estimate_cost(Bundle& bundle, double span) const {
    constexpr double kCyclesPerProduct = 430;  // for all tiles of a block
    constexpr double kCyclesPerLoad = 130;     // of these tiles' voxels from shared memory
    constexpr double kCyclesByOctet = 1000;
    constexpr double kCyclesPerRayTiles = 320;
    constexpr double kCyclesPerRow = 4;  // from the L2 cache
    const double column_gap = -1.15 * subset_.views[bundle.first_view].step(0.5 * scan_.nx, 0.5 * scan_.ny);
    const double spread = 0.4 * std::max(scan_.nx, scan_.ny) * span;
    const double view_gap = spread / std::max(1, bundle.views - 1);
    const auto width = [&](int views, int rays) {
      return (1.0 * rays / views - 1) * column_gap + (views - 1) * view_gap + 2;
    };
    const double products = std::max(1.0, 0.5 + width(std::min(2, bundle.views_per_warp), 16) / kForwardDepth);
    const double loads = width(bundle.views_per_warp, 32) <= kForwardDepth ? 1 : 2 * products;
    const int columns = bundle.columns();
    const double by_tiles = products * kCyclesPerProduct + loads * kCyclesPerLoad;
    bundle.is_sparse = by_tiles > kCyclesByOctet && width(1, 8) < kForwardDepth - 2;
    const double summing =
        bundle.ray_tile_views > 0
            ? kCyclesPerRayTiles * std::max(1.0, 0.5 + width(bundle.ray_tile_views, kRayTileRays) / kRayTileDepth)
        : bundle.is_sparse ? kCyclesByOctet
                           : by_tiles;
    const double cycles = summing + (columns * column_gap + spread) * kCyclesPerRow;
    return cycles * ceil_div(scan_.columns, columns) / bundle.views;
  }

  bool append_blocks(const Bundle& bundle, std::vector<ForwardBlock>& blocks) const {
    const std::size_t before = blocks.size();
    for (int column = 0; column < scan_.columns; column += bundle.columns()) {
      const std::optional<ForwardBlock> block = make_block(bundle, column);
      if (!block) {
        blocks.resize(before);
        return false;
      }
      blocks.push_back(*block);
    }
    return true;
  }

  std::optional<ForwardBlock> make_block(const Bundle& bundle, int first_column) const {
    const int last_column = std::min(scan_.columns, first_column + bundle.columns()) - 1;
    const bool by_rows =
        subset_.views[bundle.first_view + bundle.views / 2].crosses_rows(0.5 * (first_column + last_column));
    // Each view's outermost rays enclose the others.
    std::vector<RayPath> edges;
    float sharpness = 1;
    for (int i = 0; i < bundle.views; ++i) {
      const View& view = subset_.views[bundle.first_view + i];
      const auto along = [&](int column) { return by_rows ? view.normal_x(column) : view.normal_y(column); };
      if (along(first_column) * along(last_column) <= 0) return {};
      for (const int column : {first_column, last_column}) {
        edges.push_back(view.path(column, by_rows));
        sharpness = std::min(sharpness, edges.back().sharpness);
      }
    }
    if (sharpness < kLeastSharpness) return {};

    ForwardBlock block{};
    block.first_view = bundle.first_view;
    block.views = bundle.views;
    block.view_slots = bundle.view_slots;
    block.views_per_warp = bundle.views_per_warp;
    block.first_column = first_column;
    block.end_column = last_column + 1;
    block.column_bits = std::countr_zero<unsigned>(kForwardRays / bundle.view_slots);
    block.by_rows = by_rows ? 1 : 0;
    block.reach = 1 / sharpness;
    find_lines(edges, block);
    fit_window(edges, block);
    block.by_octet = bundle.is_sparse && octets_fit(block) ? 1 : 0;
    if (!fit_ring(block)) return {};
    if (bundle.ray_tile_views > 0 && sharpness == 1 && !fit_ray_tiles(bundle.ray_tile_views, block)) return {};
    return block;
  }

  /// Leaves out the lines on which all rays pass to one side of the grid.
  void find_lines(const std::vector<RayPath>& edges, ForwardBlock& block) const {
    const double length = block.by_rows != 0 ? scan_.nx : scan_.ny;
    const double lines = block.by_rows != 0 ? scan_.ny : scan_.nx;
    Interval<double> past_start{kInfinity, -kInfinity};
    Interval<double> before_end = past_start;
    for (const RayPath& ray : edges) {
      widen(past_start, lines_above(ray.start, ray.slope, -block.reach));
      widen(before_end, lines_above(-ray.start, -ray.slope, 1 - length - block.reach));
    }
    const double first = std::clamp(std::floor(std::max(past_start.low, before_end.low)), 0.0, lines);
    block.first_line = static_cast<int>(first);
    block.end_line =
        static_cast<int>(std::clamp(std::ceil(std::min(past_start.high, before_end.high)) + 1, first, lines));
  }

  /// The lowest position is concave in the line and the highest convex, so the first and last line decide.
  static void fit_window(const std::vector<RayPath>& edges, ForwardBlock& block) {
    const Interval<double> top = positions(edges, block.first_line);
    const Interval<double> bottom = positions(edges, block.end_line);
    const double margin = block.reach + 4 * kWindowMargin;
    const double slope = (bottom.low - top.low) / std::max(1, block.end_line - block.first_line);
    block.window_slope = static_cast<float>(slope);
    block.window_start = static_cast<float>(top.low - margin + 1 - slope * block.first_line);
    const double width = block.end_line > block.first_line ? std::max(top.high - top.low, bottom.high - bottom.low) : 0;
    block.window_rows = static_cast<int>(std::min(1e6, width + 2 * margin)) + 2;
  }

  /// Whether any 8 neighbouring rays stay within one product's voxels. Their distance is linear in the line.
  bool octets_fit(const ForwardBlock& block) const {
    for (int i = 0; i < block.views; ++i) {
      const View& view = subset_.views[block.first_view + i];
      for (int column = block.first_column; column < block.end_column; column += 8) {
        const RayPath left = view.path(column, block.by_rows != 0);
        const RayPath right = view.path(std::min(column + 8, block.end_column) - 1, block.by_rows != 0);
        for (const int line : {block.first_line, block.end_line}) {
          const double distance =
              std::abs(right.start - left.start + static_cast<double>(right.slope - left.slope) * line);
          if (distance + 2 * (block.reach + kWindowMargin) >= kForwardDepth) return false;
        }
      }
    }
    return true;
  }

  bool fit_ray_tiles(int views, ForwardBlock& block) const {
    const int columns = kRayTileRays / views;
    double widest = 0;
    for (int view = 0; view < block.views; view += views) {
      for (int column = block.first_column; column < block.end_column; column += columns) {
        std::vector<RayPath> edges;
        for (int i = view; i < std::min(view + views, block.views); ++i) {
          for (const int edge : {column, column + columns - 1})
            edges.push_back(
                subset_.views[block.first_view + i].path(std::min(edge, block.end_column - 1), block.by_rows != 0));
        }
        for (const int line : {block.first_line, block.end_line}) {
          const Interval<double> hull = positions(edges, line);
          widest = std::max(widest, hull.high - hull.low);
        }
      }
    }
    const int reached = round_up(static_cast<int>(widest + 4 * kWindowMargin) + 3, kRayTileDepth);
    const int line_rows = round_up(std::max(block.window_rows + 1, reached), kBoxRows);
    const std::optional<BoxStages> boxes = BoxStages::fit(line_rows, kMostStageLines, box_rows_);
    block.ray_tile_views = views;
    block.boxes = boxes.value_or(BoxStages{});
    return boxes.has_value();
  }

  bool fit_ring(ForwardBlock& block) const {
    for (block.lines_per_stage = kFullStageLines;; block.lines_per_stage /= 2) {
      block.stages = std::min(kMaxStages, ring_rows_ / block.stage_rows());
      if (block.stages >= 3 || block.lines_per_stage == 1) return block.stages >= 2;
    }
  }

  const Scan& scan_;
  const Subset& subset_;
  int ring_rows_;
  int box_rows_;  // 0 without warpgroups
};

}  // namespace

std::optional<std::vector<ForwardBlock>> plan_forward(const Scan& scan, const Subset& subset, int ring_rows,
                                                      int box_rows) {
  return ForwardPlanner(scan, subset, ring_rows, box_rows).plan();
}

}  // namespace tomobatch::gpu
