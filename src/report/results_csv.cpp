#include "report/results_csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/csv.hpp"
#include "io/fingerprint.hpp"

namespace tomobatch {
namespace {

constexpr std::array kListedFigures{Figure::center, Figure::residual, Figure::weight,
                                    Figure::rmse,   Figure::psnr,     Figure::ssim};

/// Spreadsheets skip blanks before a formula, and some take the full-width signs for the plain ones.
bool looks_like_formula(const std::string& cell) {
  const auto starts_with = [&](std::string_view sign) { return trim(cell).starts_with(sign); };
  return !parse_number(cell) &&
         (cell.starts_with('\t') || cell.starts_with('\r') ||
          std::ranges::any_of(std::array{"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"}, starts_with));
}

std::string line_of_cells(std::vector<std::string> cells, const std::vector<std::string>& further) {
  cells.insert(cells.end(), further.begin(), further.end());
  for (std::string& cell : cells) cell = (looks_like_formula(cell) ? "'" : "") + as_utf8(cell);
  return csv_line(cells);
}

std::string exact_cell(const ResultFacts& facts, Figure figure) {
  if (!facts.figures.contains(figure) || std::isnan(facts.value(figure).value_or(0))) return "";
  return fmt::to_string(fmt::join(facts.figures.at(figure), " "));
}

std::string signature_of(const std::string& content) {
  return fmt::format("{} {}\n", content.size(), hash_of(content));
}

/// The signature of a plain file, if it is one of the lines of `known`. A file of another size is not read.
std::optional<std::string> signature_among(const fs::path& table, const std::string& known) try {
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(table, error))) return std::nullopt;
  const auto has_line = [&](const std::string& start) {
    return ("\n" + known).find("\n" + start) != std::string::npos;
  };
  if (!has_line(fmt::format("{} ", fs::file_size(table, error)))) return std::nullopt;
  const std::string signature = signature_of(read_file(table).value_or(""));
  return has_line(signature) ? std::optional(signature) : std::nullopt;
} catch (const ItemError&) {
  return std::nullopt;
}

std::string stored_signatures(const fs::path& table) { return read_file(signature_path_of(table)).value_or(""); }

}  // namespace

std::string results_csv(std::span<const ResultRow> rows) {
  std::vector<std::string> titles{"item", "result", "status", "seconds"};
  for (const Figure figure : kListedFigures) titles.push_back(name_of(figure));
  titles.insert(titles.end(), {"warnings", "error"});
  const JobColumns further(rows, titles);
  std::string content = line_of_cells(titles, further.titles());
  for (const ResultRow& row : rows) {
    const IndexRow& index = *row.index;
    std::vector<std::string> cells{std::string(row.item), index.is_done() ? index.name + ".h5" : "", index.status,
                                   index.is_done() ? fmt::format("{:.6g}", index.seconds) : ""};
    for (const Figure figure : kListedFigures) cells.push_back(exact_cell(row.facts, figure));
    cells.insert(cells.end(), {join(row.facts.warnings, " | "), index.error});
    content += line_of_cells(std::move(cells), further.cells_of(row));
  }
  return content;
}

fs::path signature_path_of(const fs::path& table) { return table.parent_path() / ".results-hash"; }

bool is_results_csv(const fs::path& table) { return signature_among(table, stored_signatures(table)).has_value(); }

bool publish_results_csv(const fs::path& table, const fs::path& partial, const std::string& content) {
  const std::string signature = signature_of(content);
  const std::optional<std::string> old = signature_among(table, stored_signatures(table) + signature);
  if (std::error_code ignored; !old && fs::exists(fs::symlink_status(table, ignored))) return false;
  // With both signatures, the table is still known after a kill between the two steps.
  write_file(partial, old.value_or("") + signature);
  publish_file(partial, signature_path_of(table));
  write_file(partial, content);
  publish_file(partial, table);
  return true;
}

}  // namespace tomobatch
