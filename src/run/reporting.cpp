#include "run/reporting.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "files/interrupt.hpp"
#include "io/fingerprint.hpp"
#include "io/hdf5_input.hpp"
#include "io/serialization.hpp"
#include "report/html.hpp"
#include "report/panel.hpp"
#include "report/report_page.hpp"
#include "report/results_csv.hpp"
#include "run/item_exports.hpp"

namespace tomobatch {
namespace {

struct Card {
  ResultFacts facts;
  Index side = 0;
  std::string panel;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(facts, side, panel);
  }
};

/// Starts a card's file. It covers the card too, which is not flushed and may be torn.
std::string stamp_of(const std::string& recipe, const std::string& card) { return hash_of("card 2 " + recipe + card); }

std::optional<Card> stored_card(const Batch& batch, const Planner& planner, const Entry& entry) {
  const std::string stored = read_file(planner.paths().panel(entry.item)).value_or("");
  const std::string card = stored.substr(std::min(stored.size(), hash_of("").size()));
  if (!stored.starts_with(stamp_of(batch.recipe_of(entry), card))) return std::nullopt;
  return unpack<Card>(card);
}

ResultFacts facts_of(const Batch& batch, const Planner& planner, const Entry& entry) try {
  if (entry.state != Entry::State::done) return {};
  const std::optional<Card> card = stored_card(batch, planner, entry);
  const fs::path result = planner.paths().result(entry.item);
  return card ? card->facts : ResultFacts::read(result, read_result(result));
} catch (const ItemError& error) {
  return {.warnings = {error.what()}};
}

void publish_table(const Batch& batch, const OutputPaths& paths, std::span<const ResultRow> rows) {
  if (batch.reads_results_table) {
    log::warning(paths.results_table().string() +
                 " is read by this job, and stays as it is. Rename it to get a table of the results");
  } else if (!publish_results_csv(paths.results_table(), paths.temporary("/table"), results_csv(rows))) {
    log::warning(paths.results_table().string() +
                 " was not written by tomobatch or has been edited, and stays as it is. Move it to get a new one");
  }
}

void publish_page(const Batch& batch, const Planner& planner, std::span<const ResultRow> rows) {
  const OutputPaths& paths = planner.paths();
  if (fs::exists(paths.report()) && (!fs::is_regular_file(paths.report()) || !is_report(paths.report())))
    return log::warning(paths.report().string() + " is not tomobatch's, and stays as it is. Move it to get a report");
  const Index side = panel_side_for(std::ssize(rows));
  bool lacks_panels = false;
  const auto panel_of = [&](std::size_t row) {
    const Entry& entry = batch.entries[row];
    const std::optional<Card> card = stored_card(batch, planner, entry);
    if (card && card->side == side) return card->panel;
    if (stop_requested()) {
      lacks_panels = true;
      return html_paragraph("note", "The run was stopped before it drew this result. The next one will.");
    }
    try {
      const fs::path result = paths.result(entry.item);
      const InputFile data = planner.job().keeps_data() ? open_hdf5_dataset(result, "data")
                                                        : last_exported(planner.plan(entry.item), result);
      return store_panel(paths, entry.item, result, data, batch.recipe_of(entry), side);
    } catch (const ItemError& error) {
      return html_paragraph("error", error.what());
    }
  };
  const fs::path partial = paths.temporary("/report");
  write_report(partial, planner.job().file.filename(), rows, batch.warnings, panel_of);
  publish_file(partial, paths.report());
  if (lacks_panels) throw Stopped();
}

}  // namespace

std::string store_panel(const OutputPaths& paths, const Item& item, const fs::path& sealed, const InputFile& data,
                        const std::string& recipe, Index side) {
  const ResultInfo info = read_result(sealed);
  const Card card{ResultFacts::read(sealed, info), side,
                  make_panel(sealed, info, data, paths.result(item).parent_path(), side)};
  const std::string bytes = pack(card);
  make_folders(paths.panel(item).parent_path());
  write_file(paths.panel(item), stamp_of(recipe, bytes) + bytes);
  return card.panel;
}

void publish_report(const Batch& batch, const Planner& planner, std::span<const IndexRow> index) {
  std::vector<ResultRow> rows;
  rows.reserve(index.size());
  for (const Entry& entry : batch.entries) {
    const Item& item = entry.item;
    rows.push_back({&index[rows.size()], item.input_name, item.swept, item.columns, facts_of(batch, planner, entry)});
  }
  publish_table(batch, planner.paths(), rows);
  publish_page(batch, planner, rows);
}

}  // namespace tomobatch
