#include "pipeline/item_files.hpp"

#include <fmt/core.h>

#include "core/error.hpp"

namespace tomobatch {

ResultOffsets prepare_item(const Planner& planner, const Item& item, const ItemPlan& plan, const std::string& device) {
  const OutputPaths& paths = planner.paths();
  // An old journal must go first: it would vouch for files that are no longer its own.
  remove_tree(paths.journal(item));
  remove_tree(paths.folder(item));
  make_folders(paths.folder(item));
  try {
    const StoredArray& input = plan.input.array;
    if (input.compressed) inflate_file(input.path, input.end_offset(), paths.inflated(item));
    for (const int stage : plan.scratch_stages()) {
      const File scratch(paths.scratch(item, stage), File::Mode::create);
      scratch.resize(plan.scratch_array({}, stage).end_offset());
      scratch.reserve();
      scratch.sync();
    }
    const ResultOffsets offsets = create_result(paths.partial(item), planner.result_header(item, plan, device));
    const File partial(paths.partial(item), File::Mode::write);
    partial.reserve();
    partial.sync();
    sync_folder(paths.folder(item));
    sync_folder(paths.work());
    return offsets;
  } catch (const std::exception&) {
    remove_tree(paths.folder(item));
    throw;
  }
}

fs::path sealed_path(const Planner& planner, const Item& item, const fs::path& partial) {
  return planner.job().compresses() ? planner.paths().temporary(item.name + "/compressed/") : partial;
}

std::vector<std::string> seal_result(const Planner& planner, const Item& item, const ItemPlan& plan,
                                     const fs::path& partial, const Findings& findings, const std::string& device) {
  ResultTotals totals{.seconds = findings.seconds};
  for (const Summary& slice : findings.summaries) totals.values.merge(slice);
  std::vector<std::string> noted;
  for (const auto& [warning, count] : findings.notes) noted.push_back(fmt::format("{}: {}", warning, count));
  for (const auto& warnings : {noted, plan.warnings, planner.job().warnings})
    totals.warnings.insert(totals.warnings.end(), warnings.begin(), warnings.end());

  const fs::path sealed = sealed_path(planner, item, partial);
  if (sealed == partial) {
    finish_result(partial, totals);
  } else {
    compress_result(partial, sealed, planner.result_header(item, plan, device), totals);
  }
  File(sealed, File::Mode::write).start_sync();
  return noted;
}

void name_result(const Planner& planner, const Item& item, const fs::path& sealed) {
  const OutputPaths& paths = planner.paths();
  const fs::path result = paths.result(item);
  make_folders(result.parent_path());
  move_file(sealed, result);
  remove_tree(paths.temporary(item.name));
  if (!fs::exists(paths.folder(item))) return;
  sync_folder(result.parent_path());  // the journal may go only once the name is durable
  remove_tree(paths.folder(item));
}

std::vector<std::string> publish_item(const Planner& planner, const Item& item, const ItemPlan& plan,
                                      const Findings& findings, const std::string& device) {
  const fs::path partial = planner.paths().partial(item);
  std::vector<std::string> warnings = seal_result(planner, item, plan, partial, findings, device);
  const fs::path sealed = sealed_path(planner, item, partial);
  File(sealed, File::Mode::write).sync();
  name_result(planner, item, sealed);
  return warnings;
}

}  // namespace tomobatch
