#include "report/report_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "report/html.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kRowsShownAtFirst = 2000;  // as in page.css; a browser takes seconds to lay out many more
constexpr std::size_t kLettersShown = 20;

struct TableCell {
  std::string text;
  std::string hint;             // why it is an outlier
  std::optional<double> exact;  // of a figure, to sort by
};

std::string rounded(Figure figure, double value) {
  if (std::isnan(value)) return "";
  if (figure == Figure::center || figure == Figure::psnr) return fmt::format("{:.2f}", value);
  if (figure == Figure::ssim) return fmt::format("{:.4f}", value);
  const bool is_whole = value == 0 || (std::abs(value) >= 999.5 && std::abs(value) < 1e7);
  return is_whole ? fmt::format("{:.0f}", value) : fmt::format("{:#.4g}", value);
}

TableCell figure_cell(const ResultFacts& facts, Figure figure, const std::map<Figure, double>& medians) {
  if (!facts.figures.contains(figure)) return {};
  std::vector<std::string> values;
  for (const double value : facts.figures.at(figure)) values.push_back(rounded(figure, value));
  return {join(values, " "), medians.contains(figure) ? "the median is " + rounded(figure, medians.at(figure)) : "",
          facts.value(figure)};
}

std::string status_of(const ResultRow& row, const std::map<Figure, double>& medians) {
  return medians.empty() ? row.index->status : "outlier";
}

/// The titles and the cells of all possible columns.
class TableContent {
 public:
  TableContent(std::span<const ResultRow> rows, const Outliers& outliers)
      : rows_(rows), outliers_(outliers), further_(rows, arrange<std::string>({}, 0, "item", own_titles())) {}

  std::vector<std::string> titles() const {
    return arrange<std::string>(further_.titles(), further_.swept_count(), "item", own_titles());
  }

  std::vector<TableCell> cells(std::size_t place) const {
    const ResultRow& row = rows_[place];
    std::vector<TableCell> own{{status_of(row, outliers_[place])}};
    for (const Figure figure : kFigures) own.push_back(figure_cell(row.facts, figure, outliers_[place]));
    own.push_back({row.index->is_done() ? fmt::format("{:.3f}", row.index->seconds) : ""});
    own.push_back({row.index->error + join(row.facts.warnings, " | ")});
    return arrange(further_.cells_of(row), further_.swept_count(), TableCell{std::string(row.item)}, std::move(own));
  }

 private:
  static std::vector<std::string> own_titles() {
    std::vector<std::string> titles{"status"};
    for (const Figure figure : kFigures) titles.push_back(name_of(figure));
    titles.insert(titles.end(), {"seconds", "messages"});
    return titles;
  }

  /// The swept keys stand beside the item, and the table's columns before the messages.
  template <class Cell>
  static std::vector<Cell> arrange(const std::vector<std::string>& further, std::size_t swept, Cell item,
                                   std::vector<Cell> own) {
    std::vector<Cell> all{std::move(item)};
    for (const std::string& text : std::span(further).first(swept)) all.push_back(Cell{text});
    std::move(own.begin(), own.end() - 1, std::back_inserter(all));
    for (const std::string& text : std::span(further).subspan(swept)) all.push_back(Cell{text});
    all.push_back(std::move(own.back()));
    return all;
  }

  std::span<const ResultRow> rows_;
  const Outliers& outliers_;
  JobColumns further_;
};

enum class ColumnKind { empty, numbers, text };

std::vector<ColumnKind> column_kinds(const TableContent& content, std::size_t rows) {
  std::vector<ColumnKind> kinds(content.titles().size(), ColumnKind::empty);
  kinds[0] = ColumnKind::text;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::vector<TableCell> cells = content.cells(row);
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const std::string& text = cells[column].text;
      if (text.empty()) continue;
      kinds[column] =
          std::max(kinds[column], parse_number(text) || text == "inf" ? ColumnKind::numbers : ColumnKind::text);
    }
  }
  return kinds;
}

std::string attributes_of(const TableCell& cell, ColumnKind kind) {
  const std::string exact =
      std::isfinite(cell.exact.value_or(NAN)) ? fmt::format(R"( data-n="{:.8g}")", *cell.exact) : "";
  if (!cell.hint.empty()) return fmt::format(R"( class="n outlier" title="{}"{})", html_text(cell.hint), exact);
  if (kind == ColumnKind::numbers) return R"( class="n")" + exact;
  return cell.text.size() > kLettersShown ? fmt::format(R"( title="{}")", html_text(cell.text)) : "";
}

}  // namespace

void add_report_table(std::span<const ResultRow> rows, std::span<const std::size_t> order, const Outliers& outliers,
                      const std::function<void(std::string_view html)>& add) {
  const TableContent content(rows, outliers);
  const std::vector<ColumnKind> kinds = column_kinds(content, rows.size());
  if (rows.size() > kRowsShownAtFirst) {
    add(fmt::format(R"(<input type="checkbox" id="all"><label for="all">Show all {} rows in place of the first {}. )"
                    "Sorting covers all either way.</label>\n",
                    rows.size(), kRowsShownAtFirst));
  }
  add(R"(<div class="sheet"><table id="results"><thead><tr>)");
  const std::vector<std::string> titles = content.titles();
  for (std::size_t column = 0; column < titles.size(); ++column) {
    if (kinds[column] != ColumnKind::empty)
      add(fmt::format("<th{}><button>{}</button></th>", attributes_of({}, kinds[column]), html_text(titles[column])));
  }
  add("</tr></thead><tbody>\n");
  for (const std::size_t row : order) {
    const std::vector<TableCell> cells = content.cells(row);
    add(fmt::format(R"(<tr class="{}"><td{}><a href="#r{}">{}</a></td>)", status_of(rows[row], outliers[row]),
                    attributes_of(cells[0], kinds[0]), row, html_text(cells[0].text)));
    for (std::size_t column = 1; column < cells.size(); ++column) {
      if (kinds[column] != ColumnKind::empty)
        add(fmt::format("<td{}>{}</td>", attributes_of(cells[column], kinds[column]), html_text(cells[column].text)));
    }
    add("</tr>\n");
  }
  add("</tbody></table></div>\n");
}

}  // namespace tomobatch
