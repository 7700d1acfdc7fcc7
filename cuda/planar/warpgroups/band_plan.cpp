#include "cuda/planar/warpgroups/band_plan.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
#include <tuple>

namespace tomobatch::gpu {
namespace {

constexpr double kSlack = 1e-3;  // columns or slopes; far above any rounding

/// Between neighbouring angles; there are at least two.
double median_gap(std::vector<double> angles) {
  constexpr double kTurn = 2 * std::numbers::pi;
  for (double& angle : angles) angle -= kTurn * std::floor(angle / kTurn);
  std::ranges::sort(angles);
  std::adjacent_difference(angles.begin(), angles.end(), angles.begin());
  const auto middle = angles.begin() + std::ssize(angles) / 2;
  std::nth_element(angles.begin() + 1, middle, angles.end());
  return *middle;
}

/// Whether any ray of a view may march that way, given that its rays lie within a right angle.
bool marches(const View& view, int columns, bool by_rows) {
  return std::ranges::any_of(std::array{0, columns - 1}, [&](int column) {
    return std::abs(by_rows ? view.normal_x(column) : view.normal_y(column)) >= (1 - 1e-9) * view.half_width(column);
  });
}

bool has_narrow_fan(const View& view, int columns) {
  const int last = columns - 1;
  return view.normal_x(0) * view.normal_x(last) + view.normal_y(0) * view.normal_y(last) >
         0.1 * view.normal_length(0) * view.normal_length(last);
}

/// The rays of a block's views through one point of its middle line.
struct Edge {
  float position;
  std::array<double, kMostBandSlots> columns{};
  Interval<double> slopes{INFINITY, -INFINITY};
};

class BandPlanner {
 public:
  BandPlanner(const Scan& scan, const Subset& subset, const BandShape& shape, int box_rows)
      : scan_(scan), subset_(subset), shape_(shape), box_rows_(box_rows) {}

  bool append_run(Range views, BandPlan& plan) const {
    const std::vector<BandBlock> bundles = bundles_of(views);
    BandRun run{views};
    for (int line = 0; line < std::max(scan_.nx, scan_.ny); line += shape_.band_lines) {
      const Index first = std::ssize(plan.blocks);
      for (BandBlock bundle : bundles) {
        bundle.first_line = line;
        bundle.end_line = std::min(line + shape_.band_lines, bundle.by_rows != 0 ? scan_.ny : scan_.nx);
        if (bundle.end_line > line && !append_blocks(bundle, plan.blocks)) return false;
      }
      // Blocks that run together should read the same voxels, so that they find them in the L2 cache.
      std::stable_sort(plan.blocks.begin() + first, plan.blocks.end(), [](const BandBlock& a, const BandBlock& b) {
        return std::tie(a.by_rows, a.left) < std::tie(b.by_rows, b.left);
      });
      for (const BandBlock& block : std::span(plan.blocks).subspan(first))
        run.rows = std::max(run.rows, block.boxes.group_rows());
      if (std::ssize(plan.blocks) > first) run.bands.push_back({first, std::ssize(plan.blocks) - first});
    }
    plan.runs.push_back(std::move(run));
    return true;
  }

 private:
  /// Neighbouring views that share blocks. A fan's view near a diagonal is in one for each direction.
  std::vector<BandBlock> bundles_of(Range views) const {
    std::vector<BandBlock> bundles;
    for (const int by_rows : {0, 1}) {
      for (auto view = static_cast<int>(views.first); view < views.end(); ++view) {
        if (!marches(subset_.views[view], scan_.columns, by_rows != 0)) continue;
        if (!bundles.empty() && bundles.back().by_rows == by_rows && has_room(bundles.back(), view)) {
          ++bundles.back().views;
        } else {
          bundles.push_back({view, 1, shape_.view_slots, shape_.ray_tile_views, by_rows});
        }
      }
    }
    return bundles;
  }

  bool has_room(const BandBlock& bundle, int view) const {
    return bundle.first_view + bundle.views == view && bundle.views < bundle.view_slots &&
           subset_.angles[view] - subset_.angles[bundle.first_view] < 1.25 * bundle.view_slots * shape_.view_gap;
  }

  /// Cuts the middle line into the longest stretches that leave no view more rays than slots.
  bool append_blocks(BandBlock block, std::vector<BandBlock>& blocks) const {
    const double reach = 0.5 * (block.end_line - block.first_line) + 2;  // of a ray that counts, within the band
    const double end = (block.by_rows != 0 ? scan_.nx : scan_.ny) + reach;
    if (!lies_before_sources(block, -reach) || !lies_before_sources(block, end)) return false;
    double stretch = shape_.columns();
    for (Edge left = edge_at(block, -reach); left.position < end;) {
      const Edge right = edge_at(block, std::min(end + shape_.columns(), left.position + stretch));
      Interval<double> counts{INFINITY, 0};
      for (int i = 0; i < block.views; ++i) {
        const double count = std::abs(right.columns[i] - left.columns[i]);
        counts = {std::min(counts.low, count), std::max(counts.high, count)};
      }
      stretch = std::min<double>(stretch, right.position - left.position) * (shape_.columns() - 0.05) /
                std::max(counts.high, 1.0);
      if (stretch < 1) return false;
      if (counts.high > shape_.columns() - kSlack) continue;
      if (has_rays(block, left, right)) {
        if (counts.low < 1 + kSlack || !fit(block, left, right)) return false;
        blocks.push_back(block);
      }
      left = right;
    }
    return true;
  }

  bool lies_before_sources(const BandBlock& block, double position) const {
    const double middle = 0.5 * (block.first_line + block.end_line - 1);
    const auto views = std::span(subset_.views).subspan(block.first_view, block.views);
    return std::ranges::all_of(views, [&](const View& view) {
      const double beyond = position + std::copysign(2 * shape_.columns(), position);
      return (block.by_rows != 0 ? view.step(beyond, middle) : view.step(middle, beyond)) < 0;
    });
  }

  Edge edge_at(const BandBlock& block, double position) const {
    Edge edge{static_cast<float>(position)};
    for (int i = 0; i < block.views; ++i) {
      const View& view = subset_.views[block.first_view + i];
      const double column = edge.columns[i] = block.column_at(view, edge.position);
      const double slope = block.by_rows != 0 ? -view.normal_y(column) / view.normal_x(column)
                                              : -view.normal_x(column) / view.normal_y(column);
      edge.slopes = {std::min(edge.slopes.low, slope), std::max(edge.slopes.high, slope)};
    }
    return edge;
  }

  static Interval<double> slopes_between(const Edge& left, const Edge& right) {
    return {std::min(left.slopes.low, right.slopes.low), std::max(left.slopes.high, right.slopes.high)};
  }

  /// Whether any ray between the edges may count and meet the grid.
  bool has_rays(const BandBlock& block, const Edge& left, const Edge& right) const {
    const auto [least, most] = slopes_between(left, right);
    if (least > 1 + kSlack || most < -1 - kSlack) return false;
    const double drift = 0.5 * (block.end_line - block.first_line) * std::max(-least, most);
    if (right.position + drift < -1 || left.position - drift > (block.by_rows != 0 ? scan_.nx : scan_.ny)) return false;
    for (int i = 0; i < block.views; ++i) {
      const auto [low, high] = std::minmax(left.columns[i], right.columns[i]);
      if (high > -kSlack && low < scan_.columns - 1 + kSlack) return true;
    }
    return false;
  }

  bool fit(BandBlock& block, const Edge& left, const Edge& right) const {
    const auto [least, most] = slopes_between(left, right);
    const double spread = 0.5 * (block.end_line - block.first_line - 1) * (most - least);
    const double width = right.position - left.position + spread + 4 * kWindowMargin;
    // Steep rays, which only fill up ray tiles, would have their positions rounded past the margin.
    if (std::max(-least, most) > 3 || width > box_rows_) return false;
    const std::optional<BoxStages> boxes =
        BoxStages::fit(round_up(static_cast<int>(width) + 3, kRayTileDepth), kMostStageLines, box_rows_);
    block.left = left.position;
    block.right = right.position;
    block.boxes = boxes.value_or(BoxStages{});
    return boxes.has_value();
  }

  const Scan& scan_;
  const Subset& subset_;
  BandShape shape_;
  int box_rows_;
};

}  // namespace

std::optional<BandShape> choose_bands(const ProjectorSetup& setup) {
  // Measured on an H100.
  constexpr double kLowestBand = 32;     // lines; lower ones do not repay a block's start and end
  constexpr double kHighestBand = 352;   // higher ones have wider windows
  constexpr double kLargestShare = 0.7;  // of the grid; ray tiles that last longer do better without bands
  constexpr double kWideGap = 0.03;      // radians; few views then march one way, and would leave more slots empty

  const Scan& scan = setup.scan;
  const Index views = ceil_div<Index>(std::ssize(scan.angles), setup.subsets);
  const Index room = (scan.volume_extent(1).cells() + scan.ray_extent(1).cells()) / 8 / scan.columns;
  if (setup.precision != Precision::mixed || setup.interpolates() || std::min(views, room) < kMostBandSlots) return {};
  const double gap = std::max(1e-9, setup.subsets * median_gap(scan.angles));
  // How many lines a ray tile stays within one product, at a typical slant.
  const double column_gap = -1.2 * lower(scan, 0).step(0.5 * scan.nx, 0.5 * scan.ny);
  const auto lasting = [&](int ray_tile_views) {
    return (kRayTileDepth - 2 - column_gap * kRayTileRays / ray_tile_views) / ((ray_tile_views - 1) * gap);
  };
  const int ray_tile_views = lasting(4) >= lasting(8) ? 4 : 8;
  const int lines = std::max(scan.nx, scan.ny);
  if (lasting(ray_tile_views) < kLowestBand || lasting(ray_tile_views) > kLargestShare * lines) return {};

  const int bands = std::max(2, static_cast<int>(std::lround(lines / std::min(lasting(ray_tile_views), kHighestBand))));
  const int slots = gap > kWideGap ? 8 : ray_tile_views == 4 ? 12 : 16;
  const Index runs = ceil_div(views, room / slots * slots);
  // With more blocks than this, too many of their slots would be empty.
  const Index most_blocks = bands * (3 * views / (2 * slots) + 4) * (ceil_div(scan.columns, kBlockCells / slots) + 2);
  return BandShape{.view_slots = slots,
                   .ray_tile_views = ray_tile_views,
                   .band_lines = round_up(ceil_div(lines, bands), kMostStageLines),
                   .view_gap = gap,
                   .run_views = std::min(views, round_up<Index>(ceil_div(views, runs), slots)),
                   .most_blocks = most_blocks};
}

std::optional<BandPlan> plan_bands(const Scan& scan, const Subset& subset, const BandShape& shape, Card card) {
  const auto is_narrow = [&](const View& view) { return has_narrow_fan(view, scan.columns); };
  if (card.box_rows() == 0 || !std::ranges::all_of(subset.views, is_narrow)) return {};
  const BandPlanner planner(scan, subset, shape, card.box_rows());
  BandPlan plan;
  for (const Range run : cut({0, std::ssize(subset.views)}, shape.run_views)) {
    if (!planner.append_run(run, plan) || std::ssize(plan.blocks) > shape.most_blocks) return {};
  }
  return plan;
}

}  // namespace tomobatch::gpu
