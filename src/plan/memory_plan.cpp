#include "plan/memory_plan.hpp"

#include <algorithm>

#include "plan/plain_copy.hpp"

#include "core/search.hpp"

namespace tomobatch {
namespace {

constexpr Index kFullGroup = 64;              // slices that share a weight
constexpr Index kGroupPair = 2 * kFullGroup;  // those that do so on Hopper
constexpr Index kSmallGroup = 16;
constexpr Index kMostSlices = 4096;
constexpr Index kOverlappingSlab = 512;

Index next_smaller(Index slices) {
  const Index step = slices > kFullGroup ? kFullGroup : slices > kSmallGroup ? kSmallGroup : 1;
  return (slices - 1) / step * step;
}

/// By stage, the most slices that come to it in any slab of `slices`.
std::vector<Index> counts_for(const ItemPlan& plan, const Pass& pass, Index slices) {
  const Index all = plan.slices_of(pass);
  // Overlaps differ from place to place.
  const bool varies = pass.overlapping.has_value() || pass.is_sampled || plan.margin_of(pass) > 0;
  std::vector<Index> counts(plan.stages.size() + 1);
  for (Index first = 0; first <= (varies ? all - slices : 0); ++first) {
    const std::vector<Range> ranges = plan.ranges_for(pass, {first, slices});
    for (std::size_t stage = 0; stage < counts.size(); ++stage)
      counts[stage] = std::max(counts[stage], ranges[stage].count);
  }
  return counts;
}

/// The geometry of the last stage of the pass that projects.
const Scan* scan_in(const ItemPlan& plan, const Pass& pass) {
  const Scan* scan = nullptr;
  for (int stage = pass.first_stage; stage < pass.end_stage; ++stage) {
    if (plan.stages[stage]->traits().scan != nullptr) scan = plan.stages[stage]->traits().scan;
  }
  return scan;
}

bool couples_slices(const ItemPlan& plan, const Pass& pass) {
  const Scan* scan = scan_in(plan, pass);
  return (scan != nullptr && scan->couples_slices()) ||
         std::any_of(plan.stages.begin() + pass.first_stage, plan.stages.begin() + pass.end_stage,
                     [](const auto& stage) { return stage->traits().flow == Stage::Flow::whole; });
}

/// Where slices are coupled slabs overlap, so fewer and larger ones are better. But a GPU should not wait while all of
/// a large volume is read and written.
bool is_worth_overlaps(const ItemPlan& plan, const Pass& pass, const DeviceModel& model) {
  return model.kind == DeviceKind::gpu && couples_slices(plan, pass) &&
         plan.overlapping_traits(pass).flow == Stage::Flow::overlapping && plan.slices_of(pass) > 2 * kOverlappingSlab;
}

/// Enough to keep the device busy, over all pieces.
Index wanted_slices(const ItemPlan& plan, const Pass& pass, const DeviceModel& model) {
  if (is_worth_overlaps(plan, pass, model)) return kOverlappingSlab;
  if (couples_slices(plan, pass)) return std::numeric_limits<int>::max();
  const bool projects = scan_in(plan, pass) != nullptr;
  const auto slice_bytes = [&](int stage) { return plan.layout_before(stage).extent.with_slices(1).bytes(); };
  const std::size_t bytes = slice_bytes(pass.first_stage) + (projects ? slice_bytes(pass.end_stage) : 0);
  const Index slices = std::clamp<Index>(static_cast<Index>(model.slab_bytes / bytes), 1, kMostSlices);
  const Index least = 3 * plan.margin_of(pass);  // so that the margins add no more than two thirds
  if (!projects) return std::max(slices, least);
  return model.kind == DeviceKind::cpu
             ? round_up(std::max<Index>(least, 1), kFullGroup)
             : std::max(round_up(std::max<Index>(least, 1), kGroupPair), slices / kGroupPair * kGroupPair);
}

/// Reading and writing beside the computing is worth a smaller slab, but not a projector that runs half empty.
bool fits(const ItemPlan& plan, const Pass& pass, const Footprint& footprint, Index slices, std::size_t budget) {
  const bool overlaps = !couples_slices(plan, pass) && slices > (scan_in(plan, pass) != nullptr ? kFullGroup : 1);
  return (overlaps ? footprint.overlapped() : footprint.peak) <= budget;
}

}  // namespace

Footprint footprint_of(const ItemPlan& plan, const DeviceModel& model, const Pass& pass, Index slices, Index groups) {
  // A solver's tables and weights outlive its stage, but those of a whole volume not its pass.
  std::size_t kept = model.kind == DeviceKind::cpu ? reader_bytes(plan) : 0;
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    const StageTraits& traits = plan.stages[stage]->traits();
    if (traits.flow != Stage::Flow::whole || (stage >= pass.first_stage && stage < pass.end_stage))
      kept += traits.kept_bytes;
    if (model.kind == DeviceKind::cpu) kept += traits.tally_bytes;
  }

  const Index pieces = groups * plan.group_pieces();
  const std::vector<Index> counts = counts_for(plan, pass, slices);
  const auto floats = [&](int stage) {
    return plan.layout_before(stage).extent.with_slices(pieces * counts[stage]).bytes();
  };
  const int first = pass.first_stage;
  const std::size_t source =
      first > 0 ? floats(first) : plan.input.array.slab_bytes(groups * plan.group_volumes * counts[0]);
  std::size_t busiest = source + (first > 0 && !plan.reads_turned(pass) ? 0 : floats(first));
  std::size_t stored_sides = 0;
  std::size_t copies = 0;
  for (int index = first; index < pass.end_stage + (pass.gathers ? 1 : 0); ++index) {
    const Stage& stage = *plan.stages[index];
    const bool runs = index < pass.end_stage;
    const Index made = runs ? counts[index + 1] : 1;
    std::size_t sides = 0;
    for (const SideFile& side : stage.traits().sides) {
      if (!side) continue;
      const auto [stored_slices, following] = side->most_for(side->follows_output ? made : counts[index]);
      const Index side_slices = pieces * stored_slices;
      stored_sides += side->saved.empty() || !plan.is_all_passes(pass) ? side->array.slab_bytes(side_slices) : 0;
      sides += side->array.extent().with_slices(side_slices).bytes() + pieces * following;
    }
    copies += runs && plan.is_copied(index) ? floats(index) : 0;
    const bool is_trimmed = runs && stage.needs({0, made}).count < counts[index] && plan.is_all_passes(pass) &&
                            slices == plan.slices_of(pass);
    // To gather, a solver takes no more than two sinograms.
    const std::size_t working =
        !runs && stage.traits().scan != nullptr
            ? 2 * floats(index) / counts[index]
            : stage.working_bytes(model, {pieces * counts[index], pieces * (runs ? made : counts[index]), pieces > 1});
    busiest = std::max(busiest, floats(index) * (is_trimmed ? 2 : 1) + sides + copies + working);
  }
  const std::size_t output = floats(pass.end_stage) + copies;
  const bool is_reordered = plan.result().domain == Domain::projections || plan.start.channels() > 1 || copies > 0 ||
                            plan.has_rotated_scratch(pass.end_stage);
  busiest = std::max(busiest, output + (is_reordered ? std::max(floats(pass.end_stage), copies) : 0));
  const std::size_t summaries =
      pieces * std::ranges::max(counts) * 2 * sizeof(Summary) + std::max(output, floats(first)) / 1024;
  return {source + stored_sides, busiest + stored_sides + kept + summaries, pass.stores ? output : 0};
}

SplitLimits split_limits(const ItemPlan& plan, const Pass& pass, const DeviceModel& model, const Budget& budget,
                         Index most_slices) {
  const auto portion_for = [&](const Pass& part) {
    const auto bytes = [&](Index slices) { return footprint_of(plan, model, part, slices, 1).peak; };
    const Index slices = largest_allowed(std::min(most_slices, plan.slices_of(part)), [&](Index count) {
      return bytes(count) <= std::min(budget.bytes / 16, model.slab_bytes);
    });
    return Portion{slices, bytes(slices)};
  };
  const bool has_head = pass.first_stage < pass.overlapping;
  return {{budget.bytes, budget.host_bytes},
          most_slices,
          has_head ? portion_for(pass.head()) : Portion{},
          portion_for(pass.tail()),
          model};
}

Index widest_slab(const ItemPlan& plan) {
  return std::ranges::max(counts_for(plan, plan.all_passes(), plan.result().extent.slices));
}

Index slab_limit(const ItemPlan& plan, const Pass& pass, const DeviceModel& model, std::size_t budget) {
  if (pass.is_sampled) return footprint_of(plan, model, pass, 1, 1).peak <= budget ? 1 : 0;
  if (plan.overlapping_traits(pass).flow == Stage::Flow::whole)
    return footprint_of(plan, model, pass, plan.slices_of(pass), 1).peak <= budget ? plan.slices_of(pass) : 0;
  const Index read_for_one =
      couples_slices(plan, pass)
          ? 1
          : ceil_div(std::ranges::max(counts_for(plan, pass, plan.slices_of(pass))), plan.slices_of(pass));
  Index slices = std::clamp<Index>(wanted_slices(plan, pass, model) / (plan.group_pieces() * read_for_one), 1,
                                   plan.slices_of(pass));
  while (slices > 0 && !fits(plan, pass, footprint_of(plan, model, pass, slices, 1), slices, budget))
    slices = next_smaller(slices);
  return slices;
}

Index whole_limit(const ItemPlan& plan, const DeviceModel& model, std::size_t budget) {
  const Pass pass = plan.all_passes();
  if (std::ranges::any_of(plan.passes, [&](const Pass& own) { return is_worth_overlaps(plan, own, model); })) return 0;
  const Index each = widest_slab(plan) * plan.group_pieces();
  Index groups = couples_slices(plan, pass) ? 1 : wanted_slices(plan, pass, model) / each;
  while (groups > 0 &&
         !fits(plan, pass, footprint_of(plan, model, pass, plan.slices_of(pass), groups), groups * each, budget))
    groups = next_smaller(groups * each) / each;
  return groups;
}

Index smallest_useful_slab(const ItemPlan& plan, const Pass& pass) {
  constexpr Index kFewVoxels = 1 << 20;
  if (couples_slices(plan, pass)) return kFullGroup / 2;
  return scan_in(plan, pass) != nullptr ? kSmallGroup
                                        : ceil_div(kFewVoxels, plan.layout_before(pass.first_stage).extent.cells());
}

}  // namespace tomobatch
