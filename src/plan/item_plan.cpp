#include "plan/item_plan.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "io/rotated_copy.hpp"
#include "plan/variants.hpp"

namespace tomobatch {

std::vector<Range> ItemPlan::ranges_for(const Pass& pass, Range made) const {
  std::vector<Range> ranges(stages.size() + 1);
  ranges[pass.end_stage] = made;
  if (pass.is_sampled) {
    const std::vector<Range>& sample = stages[pass.end_stage]->traits().sample;
    ranges[pass.end_stage] = hull(sample[made.first], sample[made.end() - 1]);
  }
  for (int stage = pass.end_stage - 1; stage >= pass.first_stage; --stage) {
    // Where a pass would end, a single slab holds all that the pass would make, so that both give the same.
    const bool holds_all = is_all_passes(pass) && made.count == slices_of(pass) &&
                           std::ranges::count(passes, stage, &Pass::end_stage) != 0;
    ranges[stage] = holds_all ? Range{0, layout_before(stage).extent.slices} : stages[stage]->needs(ranges[stage + 1]);
  }
  return ranges;
}

std::vector<Range> ItemPlan::own_ranges_for(const Pass& pass, Range made) const {
  std::vector<Range> ranges = ranges_for(pass, made);
  Range own = ranges[pass.end_stage];
  for (int stage = pass.end_stage - 1; stage >= pass.first_stage; --stage) {
    const Range arriving = ranges[stage];
    ranges[stage] = own = stages[stage]->traits().margin > 0 ? own : stages[stage]->needs(own);
    const auto counts_all = [&](const Pass& other) {
      return other.end_stage == stage && (other.stores || other.warnings == Pass::Warnings::in_advance);
    };
    if (is_all_passes(pass) && std::ranges::any_of(passes, counts_all)) own = arriving;
  }
  return ranges;
}

Index ItemPlan::margin_of(const Pass& pass) const {
  Index margin = 0;
  for (int stage = pass.first_stage; stage < pass.end_stage; ++stage) margin += stages[stage]->traits().margin;
  return margin;
}

const StageTraits& ItemPlan::overlapping_traits(const Pass& pass) const {
  static const StageTraits none;
  return pass.overlapping ? stages[*pass.overlapping]->traits() : none;
}

bool ItemPlan::spans_batch(const Pass& pass) const {
  if (!pass.gathers) return false;
  const StageTraits& traits = stages[pass.end_stage]->traits();
  return traits.spans_batch && pass.round >= traits.own_rounds;
}

void ItemPlan::require_same_input(bool all) const {
  const auto require_same = [&](const FileWatch& files) {
    if (const std::optional<fs::path> changed = files.changed(all))
      throw ItemError(changed->string() + ": it changed during the run. Run again when it is complete");
  };
  require_same(input_files);
  std::ranges::for_each(variant->side_files.in_place(), require_same);
}

bool ItemPlan::is_copied(int stage) const {
  const StageTraits& traits = stages[stage]->traits();
  if (!traits.preview) return traits.saves_as || traits.exports;
  if (keeps_data || !is_final[stage]) return !is_final[stage];
  const auto& [last, files] = *exports.rbegin();
  return !is_final[last] || files.staged().integers;
}

std::map<std::string, Layout> ItemPlan::images() const {
  std::map<std::string, Layout> all;
  if (keeps_data) all.emplace("data", result());
  for (const auto& stage : stages) {
    if (const std::optional<std::string> name = stage->traits().saves_as) all.emplace(*name, stage->output());
  }
  return all;
}

std::vector<Table> ItemPlan::tables() const {
  std::vector<Table> all;
  for (const auto& stage : stages) {
    for (Table table : stage->traits().tables) {
      table.sizes.insert(table.sizes.begin(), start.outer.rbegin(), start.outer.rend());
      all.push_back(std::move(table));
    }
  }
  return all;
}

std::uint64_t ItemPlan::result_bytes() const {
  constexpr std::uint64_t kStructure = 24 << 10;
  std::uint64_t bytes = kStructure;
  for (const auto& [name, layout] : images()) bytes += StoredArray::for_result(layout, {}, 0).end_offset();
  for (const Table& table : tables()) bytes += table.values() * size_of(table.type);
  return bytes;
}

std::uint64_t ItemPlan::export_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [stage, files] : exports) bytes += files.bytes();
  return bytes;
}

std::vector<ItemPlan::WorkFile> ItemPlan::work_files() const {
  std::vector<WorkFile> files;
  for (const Pass& pass : passes) {
    const int stage = pass.end_stage;
    if (pass.stores && stage < stage_count())
      files.push_back({WorkFile::Kind::scratch, stage, scratch_array({}, stage).end_offset()});
  }
  for (int stage = 0; stage < stage_count(); ++stage) {
    if (is_copied(stage) && stages[stage]->traits().preview.has_value())
      files.push_back(
          {WorkFile::Kind::preview, stage, StoredArray::for_result(layout_before(stage), {}, 0).end_offset()});
  }
  return files;
}

bool ItemPlan::has_rotated_scratch(int stage) const {
  return stage < stage_count() && stages[stage]->traits().turn.value_or(Turn{}).axes.slice == 0;
}

StoredArray ItemPlan::scratch_array(const fs::path& path, int stage) const {
  const Extent extent = layout_before(stage).extent;
  const StoredArray array{
      .path = path, .sizes = {extent.columns, extent.lines, extent.slices}, .volumes = start.components()};
  return has_rotated_scratch(stage) ? rotated(array) : array;
}

}  // namespace tomobatch
