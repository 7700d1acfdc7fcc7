#include "cuda/planar/tile_plan.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/planar/forward_plan.hpp"

namespace tomobatch::gpu {
namespace {

constexpr std::size_t kTableBytes = 16 << 10;     // the kernels' own shared arrays stay below this
constexpr std::size_t kBoxTableBytes = 28 << 10;  // for two blocks of warpgroups
constexpr double kWidestColumn = 2.5;  // voxels; beyond it, halves place a voxel between two columns too coarsely

/// The most columns that a block of voxels meets in any view. Gives nothing if that is above `limit`.
std::optional<int> widest_shadow(const Scan& scan, const Subset& subset, Weighing weighing, int width, int height,
                                 int limit) {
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
  const double diagonal = std::hypot(width - 1, height - 1);
  const double widest =
      (weighing == Weighing::interpolated ? diagonal * magnification + 2 : (diagonal + 2) * magnification) +
      2 * kWindowMargin;
  if (widest >= limit) return {};
  return static_cast<int>(widest) + 1;
}

std::optional<FloatSlots> plan_float_backward(const Scan& scan, const Subset& subset, Weighing weighing,
                                              int slot_rows) {
  const std::optional<int> widest = widest_shadow(scan, subset, weighing, kFloatBlockSide, kFloatBlockSide, slot_rows);
  if (!widest) return {};
  double weight = 1;
  for (const View& view : subset.views) {
    if (weighing != Weighing::interpolated)
      weight = std::max({weight, view.half_width(0), view.half_width(scan.columns)});
  }
  return FloatSlots{*widest, std::min(kFloatBackwardWarps, slot_rows / *widest),
                    static_cast<float>(std::exp2(std::ceil(std::log2(weight))))};
}

std::optional<BoxStages> plan_squares(const Scan& scan, const Subset& subset, Weighing weighing, int box_rows) {
  const std::optional<int> widest =
      widest_shadow(scan, subset, weighing, kReaderTiles * kSquareSide, kReaders * kSquareSide, box_rows);
  if (!widest) return {};
  return BoxStages::fit(round_up(*widest, kSquareDepth), kMostStageViews, box_rows);
}

std::optional<BackwardRing> plan_backward(const Scan& scan, const Subset& subset, Weighing weighing, int ring_rows) {
  const std::optional<int> widest = widest_shadow(scan, subset, weighing, kBlockWidth, kBlockHeight, ring_rows);
  if (!widest) return {};
  // A fan's bound holds only on the detector, and a tile there may read a product's depth past its end.
  BackwardRing ring{*widest + (weighing == Weighing::parallel ? 0 : kBackwardDepth), 0, 0};
  for (ring.views_per_stage = kBackwardWarps;; ring.views_per_stage -= 2) {
    ring.stages = std::min(kMaxStages, ring_rows / ring.stage_rows());
    if (ring.stages >= 3 || ring.views_per_stage == 2) break;
  }
  if (ring.stages < 2) return {};
  return ring;
}

}  // namespace

std::optional<BoxStages> BoxStages::fit(int line_rows, int most_lines, int box_rows) {
  const int lines = std::min(most_lines, box_rows / (3 * 2 * line_rows));
  if (lines == 0) return {};
  return BoxStages{std::min(kMostBoxStages, box_rows / (lines * 2 * line_rows)), lines, line_rows};
}

int Card::box_rows() const {
  return has_warpgroups ? static_cast<int>((shared_bytes - kBoxTableBytes) / kBoxRowBytes) : 0;
}

std::optional<TilePlan> plan_tiles(const Scan& scan, const Subset& subset, Weighing weighing, Precision precision,
                                   Card card, bool has_bands) {
  if (card.shared_bytes <= kTableBytes) return {};
  // Planned for the widest rows whatever the stack, since the ring decides the order of the sums.
  const int ring_rows = static_cast<int>((card.shared_bytes - kTableBytes) / row_bytes(kMaxLanes));
  const int box_rows = precision == Precision::mixed ? card.box_rows() : 0;
  TilePlan plan{};
  if (precision == Precision::float32) {
    const std::optional<FloatSlots> backward = plan_float_backward(scan, subset, weighing, ring_rows / 2);
    if (!backward) return {};
    plan.float_backward = *backward;
    plan.forward_rows = ring_rows / 4;  // so that two blocks share a multiprocessor
  } else {
    if (-subset.views[0].step(0.5 * scan.nx, 0.5 * scan.ny) > kWidestColumn) return {};
    const std::optional<BackwardRing> backward = plan_backward(scan, subset, weighing, ring_rows);
    if (!backward) return {};
    plan.backward = *backward;
    plan.warpgroup_backward = plan_squares(scan, subset, weighing, box_rows);
  }
  if (has_bands || weighing == Weighing::interpolated) return plan;
  std::optional<std::vector<ForwardBlock>> forward = plan_forward(scan, subset, ring_rows, box_rows);
  if (!forward) return {};
  plan.forward = std::move(*forward);
  std::stable_partition(plan.forward.begin(), plan.forward.end(),
                        [](const ForwardBlock& block) { return block.ray_tile_views > 0; });
  for (const ForwardBlock& block : plan.forward) {
    if (block.ray_tile_views > 0) {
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
