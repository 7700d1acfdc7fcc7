#include "run/item_files.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

#include "io/hdf5_input.hpp"
#include "plan/plain_copy.hpp"
#include "resume/earlier_runs.hpp"
#include "run/item_exports.hpp"
#include "run/reporting.hpp"

namespace tomobatch {
namespace {

ResultTotals totals_of(const ItemPlan& plan, const Findings& findings) {
  ResultTotals totals{.seconds = findings.seconds};
  for (const auto& [image, slices] : findings.summaries) {
    for (const auto& [place, slice] : slices) totals.values[image].merge(slice);
  }
  for (const auto& [stage, yield] : findings.yields)
    std::ranges::copy(plan.stages[stage]->attributes(yield), std::back_inserter(totals.attributes));
  for (const auto& note : findings.notes) totals.warnings.push_back(worded(note));
  return totals;
}

ItemExports exports_of(const Planner& planner, const Assignment& assignment, const ItemPlan& plan) {
  return {planner.paths(), assignment.item, plan, assignment.kind != Assignment::Kind::whole};
}

void draw_previews(const Planner& planner, const Assignment& assignment, const ItemPlan& plan,
                   const StoredArray& data) {
  const OutputPaths& paths = planner.paths();
  const Item& item = assignment.item;
  const bool is_whole = assignment.kind == Assignment::Kind::whole;
  for (int stage = 0; stage < plan.stage_count(); ++stage) {
    const std::optional<Preview>& preview = plan.stages[stage]->traits().preview;
    if (!preview) continue;
    const Layout& layout = plan.layout_before(stage);
    const ItemPlan::WorkFile file{ItemPlan::WorkFile::Kind::preview, stage};
    const fs::path copy = is_whole ? paths.temporary(item, file) : paths.work_file(item, file);
    PlaneCutter image(plan.is_copied(stage) ? StoredArray::for_result(layout, copy, 0) : data, layout.spacing,
                      layout.domain);
    make_folders(paths.result(item).parent_path());
    preview->draw(image, planner.picture_files(item));
    if (is_whole) remove_tree(copy);
  }
}

/// Checkpoints vouch for themselves, and stay.
void remove_work_files(const OutputPaths& paths, const Item& item) {
  const std::vector<fs::path> all{fs::directory_iterator(paths.folder(item)), fs::directory_iterator()};
  for (const fs::path& path : all) {
    if (path != paths.checkpoints(item)) remove_tree(path);
  }
}

}  // namespace

ResultOffsets prepare_item(const Planner& planner, const Item& item, const ItemPlan& plan, Device& device) {
  const OutputPaths& paths = planner.paths();
  // An old journal must go first: it would vouch for files that are no longer its own.
  remove_tree(paths.journal(item));
  make_folders(paths.folder(item));
  remove_work_files(paths, item);
  try {
    make_plain_copy(plan, paths.inflated(item), device.threads());
    for (const ItemPlan::WorkFile& file : plan.work_files()) {
      const File scratch(paths.work_file(item, file), File::Mode::create);
      scratch.resize(file.bytes);
      scratch.reserve();
      scratch.sync();
    }
    ItemExports(paths, item, plan, true).prepare();
    ResultOffsets offsets = create_result(paths.partial(item), planner.result_header(item, plan, device.name()));
    const File partial(paths.partial(item), File::Mode::write);
    partial.reserve();
    partial.sync();
    sync_folder(paths.folder(item));
    sync_folder(paths.work());
    return offsets;
  } catch (const std::exception&) {
    remove_work_files(paths, item);
    if (fs::is_empty(paths.folder(item))) remove_tree(paths.folder(item));
    throw;
  }
}

fs::path sealed_path(const Planner& planner, const Item& item, const fs::path& partial) {
  return planner.job().compresses() ? planner.paths().temporary(item.name + "/compressed/") : partial;
}

void seal_result(const Planner& planner, const Assignment& assignment, const ItemPlan& plan, const fs::path& partial,
                 const Findings& findings, Device& device, std::size_t spare_bytes) {
  const Item& item = assignment.item;
  ResultTotals totals = totals_of(plan, findings);
  for (const auto& warnings : {plan.warnings, plan.variant->job.warnings})
    totals.warnings.insert(totals.warnings.end(), warnings.begin(), warnings.end());
  finish_result(partial, totals);
  const Compressors compressors{device.threads(), spare_bytes};
  const ItemExports exports = exports_of(planner, assignment, plan);
  exports.seal(findings, compressors);
  const InputFile data = plan.keeps_data ? open_hdf5_dataset(partial, "data") : exports.last_staged(findings);
  draw_previews(planner, assignment, plan, data.array);
  store_panel(planner.paths(), item, partial, data, plan.recipe, assignment.panel_side);
  const fs::path sealed = sealed_path(planner, item, partial);
  if (sealed != partial)
    compress_result(partial, sealed, planner.result_header(item, plan, device.name()), totals, compressors);
  File(sealed, File::Mode::write).start_sync();
}

void name_result(const Planner& planner, const Assignment& assignment, const ItemPlan& plan, const fs::path& sealed) {
  const Item& item = assignment.item;
  const OutputPaths& paths = planner.paths();
  const fs::path result = paths.result(item);
  make_folders(result.parent_path());
  require_room_for_result(result);
  exports_of(planner, assignment, plan).name();
  move_file(sealed, result);
  remove_tree(paths.temporary(item.name));
  if (!fs::exists(paths.folder(item))) return;
  sync_folder(result.parent_path());  // the journal may go only once the name is durable
  remove_tree(paths.folder(item));
}

void publish_item(const Planner& planner, const Assignment& assignment, const ItemPlan& plan, Device& device,
                  std::size_t spare_bytes) {
  const Item& item = assignment.item;
  plan.require_same_input(true);
  const fs::path partial = planner.paths().partial(item);
  seal_result(planner, assignment, plan, partial, assignment.findings, device, spare_bytes);
  const fs::path sealed = sealed_path(planner, item, partial);
  File(sealed, File::Mode::write).sync();
  name_result(planner, assignment, plan, sealed);
}

}  // namespace tomobatch
