#include "pipeline/memory_plan.hpp"

namespace tomobatch {
namespace {

constexpr Index kFullGroup = 64;  // slices that a projector takes at its full speed
constexpr Index kSmallGroup = 16;
constexpr Index kMostSlices = 4096;

/// A side file of one slice comes with each piece, and a piece has at least one slice.
Index side_slices(const StoredArray& side, Index slices, bool several) {
  return side.extent().slices == 1 && !several ? 1 : slices;
}

Index next_smaller(Index slices) {
  const Index step = slices > kFullGroup ? kFullGroup : slices > kSmallGroup ? kSmallGroup : 1;
  return (slices - 1) / step * step;
}

}  // namespace

Footprint footprint_of(const ItemPlan& plan, const DeviceModel& model, Index slices, bool several) {
  const auto floats = [&](int stage) { return plan.layout_before(stage).extent.with_slices(slices).bytes(); };
  const std::size_t input = plan.input.array.slab_bytes(slices);
  std::size_t source = input;
  std::size_t busiest = input + floats(0);
  for (const int stage : plan.scratch_stages()) {
    source = std::max(source, floats(stage));
    busiest = std::max(busiest, 2 * floats(stage));
  }
  std::size_t stored_sides = 0;
  std::size_t kept = 0;  // a solver's tables and weights outlive its stage
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    std::size_t sides = 0;
    for (const SideFile& side : plan.stages[stage]->side_files()) {
      if (!side) continue;
      stored_sides += side->slab_bytes(side_slices(*side, slices, several));
      sides += side->extent().with_slices(side_slices(*side, slices, several)).bytes();
    }
    busiest = std::max(busiest, floats(stage) + sides + plan.stages[stage]->working_bytes(model, slices, several));
    kept += plan.stages[stage]->kept_bytes();
  }
  const std::size_t output = floats(plan.stage_count());
  if (plan.result().domain == Domain::projections) busiest = std::max(busiest, 2 * output);  // it is transposed
  const std::size_t summaries = slices * 2 * sizeof(Summary) + std::max(output, floats(0)) / 1024;
  return {source + stored_sides, std::max(busiest, source) + stored_sides + kept + summaries, output};
}

Index slab_limit(const ItemPlan& plan, const DeviceModel& model, std::size_t budget, bool several) {
  const bool solves = plan.solver() != nullptr;
  const std::size_t slice_bytes =
      plan.start.extent.with_slices(1).bytes() + (solves ? plan.result().extent.with_slices(1).bytes() : 0);
  Index slices = std::clamp<Index>(static_cast<Index>(model.slab_bytes / slice_bytes), 1, kMostSlices);
  if (solves)
    slices = model.kind == DeviceKind::cpu ? kFullGroup : std::max(kFullGroup, slices / kFullGroup * kFullGroup);
  // Reading and writing beside the computing is worth a smaller slab, but not a projector that runs half empty.
  const Index overlap_down_to = solves ? kFullGroup : 1;
  for (; slices > 0; slices = next_smaller(slices)) {
    const Footprint footprint = footprint_of(plan, model, slices, several);
    if ((slices > overlap_down_to ? footprint.overlapped() : footprint.peak) <= budget) break;
  }
  return slices;
}

Index smallest_useful_slab(const ItemPlan& plan) {
  constexpr Index kFewVoxels = 1 << 20;
  return plan.solver() != nullptr ? kSmallGroup : ceil_div(kFewVoxels, plan.start.extent.cells());
}

}  // namespace tomobatch
