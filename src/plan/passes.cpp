#include "plan/passes.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

bool reads_saved_image(const Stage& stage) {
  return std::ranges::any_of(stage.traits().sides, [](const SideFile& side) { return side && !side->saved.empty(); });
}

/// Such a stage must see every slice, also those that a later one drops.
bool adds_to_result(const Stage& stage) {
  return !stage.traits().tables.empty() || stage.traits().saves_as || stage.traits().preview.has_value() ||
         stage.traits().exports.has_value() || !stage.attributes({}).empty();
}

}  // namespace

std::vector<Pass> derive_passes(const std::vector<std::unique_ptr<Stage>>& stages) {
  std::vector<Pass> passes;
  struct {
    int first = 0;
    bool is_costly = false;
    bool adds_to_result = false;
    bool may_repeat = true;
    bool allows_margins = true;
    bool keeps_lines_apart = true;
    Pass::Warnings warnings = Pass::Warnings::own;
    std::optional<int> overlapping;
  } open;
  for (int index = 0; index < std::ssize(stages); ++index) {
    const Stage& stage = *stages[index];
    const auto end_pass = [&](bool gathers, bool stores, int round = 0) {
      passes.push_back(
          {open.first, index, stores && index > open.first, gathers, open.overlapping, round, open.warnings});
      if (stores) open = {index};
    };
    const StageTraits& traits = stage.traits();
    if (traits.turns_slices()) {
      passes.push_back({open.first, index, true, false, open.overlapping, 0, open.warnings});
      open = {index + 1};
      continue;
    }
    // Slabs that overlap would have the stages before them count some voxels twice.
    const bool warns_in_advance = traits.reads_lines && traits.rounds > 0 && open.keeps_lines_apart;
    const bool would_miscount = traits.overlaps() ? !(traits.may_repeat && open.may_repeat) && !warns_in_advance
                                                  : traits.margin > 0 && !open.allows_margins;
    const bool can_follow = traits.flow == Stage::Flow::disjoint || traits.reads_rows_once;
    const bool starts_afresh =
        reads_saved_image(stage) || (can_follow ? open.is_costly || open.adds_to_result : would_miscount);
    if (starts_afresh && index > open.first && (traits.rounds == 0 || reads_saved_image(stage))) end_pass(false, true);
    for (int round = 0; round < traits.rounds; ++round) end_pass(true, starts_afresh || open.is_costly, round);
    if (!traits.sample.empty()) passes.back().is_sampled = !passes.back().stores;
    if (warns_in_advance) passes.back().warnings = Pass::Warnings::in_advance, open.warnings = Pass::Warnings::given;
    if (traits.overlaps()) open.overlapping = index;
    open.may_repeat = open.may_repeat && traits.may_repeat;
    open.allows_margins = open.allows_margins && (traits.allows_margins || traits.may_repeat);
    open.keeps_lines_apart = open.keeps_lines_apart && traits.keeps_lines_apart;
    open.is_costly = open.is_costly || traits.scan != nullptr;
    open.adds_to_result = open.adds_to_result || adds_to_result(stage);
  }
  passes.push_back({open.first, static_cast<int>(stages.size()), true, false, open.overlapping, 0, open.warnings});
  return passes;
}

}  // namespace tomobatch
