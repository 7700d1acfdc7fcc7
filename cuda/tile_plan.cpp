#include "cuda/tile_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

namespace tomobatch::gpu {
namespace {

constexpr std::size_t kTableBytes = 16 << 10;     // the kernels' own shared arrays stay below this
constexpr std::size_t kBoxTableBytes = 28 << 10;  // for two blocks of warpgroups
constexpr double kWidestBundle = 0.45;            // radians; beyond it, views have no common axis to march along
constexpr float kLeastSharpness = 0.5F;
constexpr double kWidestColumn = 2.5;  // voxels; beyond it, halves place a voxel between two columns too coarsely
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Neighbouring views that share blocks.
struct Bundle {
  int first_view;
  int views;
  int view_slots;
  int views_per_warp;
  double cost = 0;         // per ray
  bool is_sparse = false;  // cheaper by octets
  int sheaf_views = 0;     // unless it is for warps

  int columns() const { return (sheaf_views > 0 ? kReaders * kReaderTiles * kSheafRays : kForwardRays) / view_slots; }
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

/// As many lines in a stage as leave three stages.
std::optional<BoxStages> fit_boxes(int line_rows, int most_lines, int box_rows) {
  const int lines = std::min(most_lines, box_rows / (3 * 2 * line_rows));
  if (lines == 0) return {};
  return BoxStages{std::min(kMostBoxStages, box_rows / (lines * 2 * line_rows)), lines, line_rows};
}

class ForwardPlanner {
 public:
  ForwardPlanner(const Scan& scan, const Subset& subset, int ring_rows, int box_rows)
      : scan_(scan), subset_(subset), ring_rows_(ring_rows), box_rows_(box_rows) {}

  std::optional<std::vector<ForwardBlock>> plan() const {
    std::vector<ForwardBlock> blocks;
    for (int view = 0; view < std::ssize(subset_.views); view += blocks.back().views) {
      std::vector<Bundle> choices = bundles_from(view);
      // Left to the warps, the last few views would be a few long blocks with the card to themselves.
      if (!blocks.empty() && blocks.back().sheaf_views > 0) {
        std::ranges::stable_partition(choices, [&](const Bundle& bundle) {
          return bundle.sheaf_views > 0 && view + bundle.views == std::ssize(subset_.views);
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
    return blocks;
  }

 private:
  /// The ways to bundle the views from `first` on, the cheapest first.
  std::vector<Bundle> bundles_from(int first) const {
    std::vector<Bundle> bundles;
    for (int slots = 16; slots >= 1; slots /= 2) {
      for (int views = std::min<int>(slots, std::ssize(subset_.views) - first); views >= 1; --views) {
        const double span = subset_.angles[first + views - 1] - subset_.angles[first];
        if (span > kWidestBundle) continue;
        for (int per_warp = std::min(slots, 4); per_warp >= 1; per_warp /= 2) {
          bundles.push_back({first, views, slots, per_warp});
          bundles.back().cost = estimate_cost(bundles.back(), span);
        }
        for (const int per_sheaf : {slots, slots / 2}) {
          if (box_rows_ == 0 || per_sheaf < 1 || per_sheaf > 8) continue;
          bundles.push_back({.first_view = first,
                             .views = views,
                             .view_slots = slots,
                             .views_per_warp = std::min(per_sheaf, 2),
                             .sheaf_views = per_sheaf});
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
    constexpr double kCyclesPerSheaves = 320;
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
        bundle.sheaf_views > 0
            ? kCyclesPerSheaves * std::max(1.0, 0.5 + width(bundle.sheaf_views, kSheafRays) / kSheafDepth)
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
    if (bundle.sheaf_views > 0 && sharpness == 1 && !fit_sheaves(bundle.sheaf_views, block)) return {};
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

  bool fit_sheaves(int views, ForwardBlock& block) const {
    const int columns = kSheafRays / views;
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
    const int reached = round_up(static_cast<int>(widest + 4 * kWindowMargin) + 3, kSheafDepth);
    const int line_rows = round_up(std::max(block.window_rows + 1, reached), kBoxRows);
    const std::optional<BoxStages> boxes = fit_boxes(line_rows, kMostStageLines, box_rows_);
    block.sheaf_views = views;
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

/// The most columns that a block of voxels meets in any view. Gives nothing if that is above `limit`.
std::optional<int> widest_shadow(const Scan& scan, const Subset& subset, int width, int height, int limit) {
  // The most columns that a step of one voxel can pass, anywhere in the blocks that cover the grid.
  double magnification = 0;
  for (const View& view : subset.views) {
    const double normal = std::max(view.normal_length(0), view.normal_length(scan.columns));
    for (const int x : {-1, round_up(scan.nx, width)}) {
      for (const int y : {-1, round_up(scan.ny, height)}) {
        if (view.step(x, y) >= 0) return {};  // behind a fan's source
        magnification = std::max(magnification, -normal / view.step(x, y));
      }
    }
  }
  const double widest = (std::hypot(width - 1, height - 1) + 2) * magnification + 2 * kWindowMargin;
  if (widest >= limit) return {};
  return static_cast<int>(widest) + 1;
}

std::optional<FloatSlots> plan_float_backward(const Scan& scan, const Subset& subset, int slot_rows) {
  const std::optional<int> widest = widest_shadow(scan, subset, kFloatBlockSide, kFloatBlockSide, slot_rows);
  if (!widest) return {};
  double weight = 1;
  for (const View& view : subset.views) weight = std::max({weight, view.half_width(0), view.half_width(scan.columns)});
  return FloatSlots{*widest, std::min(kFloatBackwardWarps, slot_rows / *widest),
                    static_cast<float>(std::exp2(std::ceil(std::log2(weight))))};
}

std::optional<BoxStages> plan_squares(const Scan& scan, const Subset& subset, int box_rows) {
  // With fewer views most of a block's time goes to updating its voxels, which more warps do faster.
  constexpr std::size_t kFewestViews = 100;
  if (subset.views.size() < kFewestViews) return {};
  const std::optional<int> widest =
      widest_shadow(scan, subset, kReaderTiles * kSquareSide, kReaders * kSquareSide, box_rows);
  if (!widest) return {};
  return fit_boxes(round_up(*widest, kSquareDepth), kMostStageViews, box_rows);
}

std::optional<BackwardRing> plan_backward(const Scan& scan, const Subset& subset, int ring_rows) {
  const std::optional<int> widest = widest_shadow(scan, subset, kBlockWidth, kBlockHeight, ring_rows);
  if (!widest) return {};
  // A fan's bound holds only on the detector, and a tile there may read a product's depth past its end.
  BackwardRing ring{*widest + (scan.beam == Beam::fan ? kBackwardDepth : 0), 0, 0};
  for (ring.views_per_stage = kBackwardWarps;; ring.views_per_stage -= 2) {
    ring.stages = std::min(kMaxStages, ring_rows / ring.stage_rows());
    if (ring.stages >= 3 || ring.views_per_stage == 2) break;
  }
  if (ring.stages < 2) return {};
  return ring;
}

}  // namespace

std::optional<TilePlan> plan_tiles(const Scan& scan, const Subset& subset, Precision precision, Card card) {
  if (card.shared_bytes <= kTableBytes) return {};
  // Planned for the widest rows whatever the batch, since the ring decides the order of the sums.
  const int ring_rows = static_cast<int>((card.shared_bytes - kTableBytes) / row_bytes(kMaxLanes));
  const int box_rows = card.has_warpgroups && precision == Precision::mixed
                           ? static_cast<int>((card.shared_bytes - kBoxTableBytes) / kBoxRowBytes)
                           : 0;
  TilePlan plan{};
  if (precision == Precision::float32) {
    const std::optional<FloatSlots> backward = plan_float_backward(scan, subset, ring_rows / 2);
    if (!backward) return {};
    plan.float_backward = *backward;
    plan.forward_rows = ring_rows / 4;  // so that two blocks share a multiprocessor
  } else {
    if (-subset.views[0].step(0.5 * scan.nx, 0.5 * scan.ny) > kWidestColumn) return {};
    const std::optional<BackwardRing> backward = plan_backward(scan, subset, ring_rows);
    if (!backward) return {};
    plan.backward = *backward;
    plan.warpgroup_backward = plan_squares(scan, subset, box_rows);
  }
  std::optional<std::vector<ForwardBlock>> forward = ForwardPlanner(scan, subset, ring_rows, box_rows).plan();
  if (!forward) return {};
  plan.forward = std::move(*forward);
  std::ranges::stable_partition(plan.forward, [](const ForwardBlock& block) { return block.sheaf_views > 0; });
  for (const ForwardBlock& block : plan.forward) {
    if (block.sheaf_views > 0) {
      ++plan.warpgroup_blocks;
      plan.warpgroup_rows = std::max(plan.warpgroup_rows, block.boxes.group_rows());
      continue;
    }
    const int rows = precision == Precision::float32 ? block.window_rows : block.stages * block.stage_rows();
    plan.forward_rows = std::max(plan.forward_rows, rows);
  }
  return plan;
}

}  // namespace tomobatch::gpu
