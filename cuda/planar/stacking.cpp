#include "cuda/planar/stacking.hpp"

#include <algorithm>
#include <bit>

#include "backend/patch_projector.hpp"
#include "cuda/planar/one_slice/one_slice_kernels.hpp"
#include "cuda/planar/warpgroups/band_plan.hpp"

namespace tomobatch::gpu {
namespace {

constexpr Index kFewLanes = 16;

constexpr Index kLargestStack = 1 << 15;

std::size_t one_slice_projector_bytes(const Scan& scan, Index views) {
  const Index cells = OneSliceLines{scan.nx, scan.ny}.cells() + OneSliceLines{scan.ny, scan.nx}.cells() +
                      one_slice_residual_cells(views, scan.columns);
  return cells * sizeof(float) + one_slice_forward_blocks(views, scan.columns) * sizeof(double) +
         scan.angles.size() * (sizeof(View) + sizeof(int));
}

/// Sparse views can leave a forward block with a single view in its slots.
Index most_forward_blocks(const Scan& scan, Index views) {
  return views * ceil_div(scan.columns, kBlockCells / kMostViewSlots);
}

}  // namespace

Index next_stack(Precision precision, Index slices) {
  if (precision == Precision::float32) return std::min<Index>(slices, kFloatLanes);
  // A short last group goes on its own, in narrower rows. And no stack is padded so much that its operands take
  // over two thirds of what its slab does.
  const Index rest = slices % kMaxLanes;
  if (slices >= kMaxLanes) return std::min(kLargestStack, rest <= kMaxLanes / 2 ? slices - rest : slices);
  const Index lanes = 4 * slices >= 3 * kMaxLanes ? kMaxLanes : 8 * slices >= 3 * kMaxLanes ? kMaxLanes / 2 : kFewLanes;
  return std::min(slices, lanes);
}

Index summed_views(const Scan& scan, Index views, Index run_views, Index stack) {
  constexpr Index kFewestViews = 8;
  if (stack == 1) return std::min(run_views, ceil_div<Index>(views, 2));
  // In floats. The solver's weights take as much as one more slice's data.
  const Index cells = scan.volume_extent(1).cells();
  const Index room = (73 * std::max(stack, kFewLanes) - 100) * (cells + scan.ray_extent(1).cells()) / 100;
  const Index lane_room = room / summed_lanes(stack);
  const Index operands = (cells + views * scan.columns) / 2;
  return std::min(run_views, std::max(kFewestViews, (lane_room - operands) / scan.columns));
}

Index summed_lanes(Index stack) { return stack == 1 ? 1 : padded_slices(Precision::mixed, stack); }

Index band_table_room(const Scan& scan, Index views, Index most_blocks, Index stack) {
  if (stack > 1) return most_blocks;
  return static_cast<Index>(most_forward_blocks(scan, views) * sizeof(ForwardBlock) / sizeof(BandBlock));
}

int lanes_for(Precision precision, Index stack) {
  const Index lanes = precision == Precision::float32 ? std::clamp<Index>(stack, 4, kFloatLanes)
                                                      : std::clamp<Index>(stack, kFewLanes, kMaxLanes);
  return static_cast<int>(std::bit_ceil<std::size_t>(lanes));
}

Index padded_slices(Precision precision, Index stack) { return round_up<Index>(stack, lanes_for(precision, stack)); }

std::size_t operand_bytes(Precision precision) { return precision == Precision::float32 ? 4 : 2; }

std::size_t projector_bytes(const ProjectorSetup& setup, Index slices) {
  if (setup.scan.beam == Beam::cone) return cone_projector_bytes(setup);
  const Index views = ceil_div<Index>(std::ssize(setup.scan.angles), setup.subsets);
  if (setup.is_one_slice) return one_slice_projector_bytes(setup.scan, views);
  const Index rows = (setup.interpolates() ? 0 : setup.scan.volume_extent(1).cells()) + views * setup.scan.columns;
  const Index blocks = most_forward_blocks(setup.scan, views);
  const BandShape bands = choose_bands(setup).value_or(BandShape{});
  const auto stack_bytes = [&](Precision precision) {
    const Index stack = next_stack(precision, slices);
    const Index lanes = padded_slices(precision, stack);
    // The stacks after a padded one may sum whole runs.
    const Index summed = stack == 1 ? summed_views(setup.scan, views, bands.run_views, 1) : bands.run_views;
    const Index band_sums = precision == Precision::mixed ? summed_lanes(stack) * summed * setup.scan.columns : 0;
    return lanes * rows * operand_bytes(precision) + (band_sums + stack * blocks + 4 * lanes) * sizeof(float);
  };
  const Index band_blocks = band_table_room(setup.scan, views, bands.most_blocks, slices);
  const std::size_t tables = setup.scan.angles.size() * (sizeof(View) + sizeof(int)) +
                             setup.subsets * std::max(blocks * sizeof(ForwardBlock), band_blocks * sizeof(BandBlock));
  return tables + std::max(stack_bytes(setup.precision), stack_bytes(Precision::float32));
}

}  // namespace tomobatch::gpu
