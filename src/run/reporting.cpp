#include "run/reporting.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/hdf5_input.hpp"
#include "io/interrupt.hpp"
#include "pictures/panel.hpp"
#include "pictures/report_page.hpp"
#include "run/item_exports.hpp"

namespace tomobatch {
namespace {

/// Starts a panel's file. It covers the panel too, which is not flushed and may be torn.
std::string stamp_of(const std::string& recipe, Index side, const std::string& panel) {
  return hash_of(fmt::format("{} {} {}", recipe, side, panel));
}

}  // namespace

std::string store_panel(const OutputPaths& paths, const Item& item, const fs::path& sealed, const InputFile& data,
                        const std::string& recipe, Index side) {
  std::string panel = make_panel(sealed, data, paths.result(item).parent_path(), side);
  make_folders(paths.panel(item).parent_path());
  write_file(paths.panel(item), stamp_of(recipe, side, panel) + panel);
  return panel;
}

void publish_report(const Batch& batch, const Planner& planner, std::span<const IndexRow> rows) {
  const OutputPaths& paths = planner.paths();
  if (fs::exists(paths.report()) && (!fs::is_regular_file(paths.report()) || !is_report(paths.report())))
    return log::warning(paths.report().string() + " is not tomobatch's, and stays as it is. Move it to get a report");
  const Index side = panel_side_for(std::ssize(rows));
  const auto panel_of = [&](std::size_t row) {
    throw_if_stopped();
    const Entry& entry = batch.entries[row];
    const std::string recipe = planner.recipe(entry.fingerprint, batch.batch_fingerprint);
    const std::string stored = read_file(paths.panel(entry.item)).value_or("");
    std::string panel = stored.substr(std::min(stored.size(), hash_of("").size()));
    if (stored.starts_with(stamp_of(recipe, side, panel))) return panel;
    try {
      const fs::path result = paths.result(entry.item);
      const InputFile data = planner.job().keeps_data() ? open_hdf5_dataset(result, "data")
                                                        : last_exported(planner.plan(entry.item), result);
      return store_panel(paths, entry.item, result, data, recipe, side);
    } catch (const ItemError& error) {
      return fmt::format("<p class=\"error\">{}</p>", html_text(error.what()));
    }
  };
  const fs::path partial = paths.temporary("/report");
  write_report(partial, planner.job().file.filename(), rows, batch.warnings, panel_of);
  publish_file(partial, paths.report());
}

}  // namespace tomobatch
