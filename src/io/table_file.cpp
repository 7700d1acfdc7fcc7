#include "io/table_file.hpp"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/csv.hpp"
#include "io/typed_number.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostTableBytes = 64 << 20;

/// A table's records from its header on.
struct Sheet {
  char separator = ',';
  CsvRecord header;
  std::vector<CsvRecord> records;
};

[[noreturn]] void refuse_row(const TableFile& table, int row, const std::string& reason) {
  throw JobError(table.place(row) + ": " + reason);
}

std::string text_of_table(const fs::path& path) try {
  std::string start(4, '\0');
  File(path, File::Mode::read).read_some(0, std::as_writable_bytes(std::span(start)));
  if (start == "PK\3\4" || start == "\xD0\xCF\x11\xE0")
    throw JobError(path.string() + ": it is a workbook, such as an .xlsx or .ods. Save its sheet as CSV UTF-8");
  std::string text = read_text(path, kMostTableBytes);
  if (const auto bad = utf8::find_invalid(text.begin(), text.end()); bad != text.end()) {
    throw JobError(fmt::format("{}, row {}: its encoding is not UTF-8. Save the table as CSV UTF-8", path.string(),
                               1 + std::count(text.begin(), bad, '\n')));
  }
  return text;
} catch (const ItemError& error) {
  throw JobError(error.what());
}

bool is_item_title(const std::string& title) { return column_key(title) == "item"; }
bool is_header(const CsvRecord& record) { return std::ranges::any_of(record.cells, is_item_title); }

/// The separator is the one that sets the title `item` apart. Above the header may stand a caption, or Excel's "sep=;".
Sheet sheet_of(const TableFile& table) {
  const std::string text = text_of_table(table.path);
  const auto rank = [](const CsvRecord& header) { return std::pair(header.number, -std::ssize(header.cells)); };
  std::optional<Sheet> best;
  std::optional<int> misquoted;
  std::vector<std::string> titles;  // of the widest first record
  for (const char separator : {',', ';', '\t'}) {
    auto [records, bad_quote] = parse_csv(text, separator);
    if (!records.empty() && records[0].cells.size() > titles.size()) titles = records[0].cells;
    const auto header = std::ranges::find_if(records, is_header);
    if (header == records.end() && !best) misquoted = std::max(misquoted, bad_quote);
    if (header == records.end() || (best && rank(best->header) <= rank(*header))) continue;
    best = Sheet{separator, *header, {std::move_iterator(header + 1), std::move_iterator(records.end())}};
    misquoted = bad_quote;
  }
  if (misquoted && (best || titles.empty())) {
    refuse_row(table, *misquoted,
               "a quote is not closed, or stands inside a cell. Put quotes around that cell, and double those in it");
  }
  if (titles.empty()) throw JobError(table.path.string() + ": it is empty. It needs a header with a column 'item'");
  if (!best) {
    throw JobError(fmt::format(
        "{}: it has no column 'item'; its first row is '{:.200}'. Give the column with the items' names that title, "
        "and separate cells by commas, semicolons or tabs",
        table.path.string(), join(titles, "', '")));
  }
  std::erase_if(best->records, [&](const CsvRecord& record) {
    return record.cells == best->header.cells || record.cells[0].starts_with("# ");
  });
  return std::move(*best);
}

/// Returns where each column's cells stand in a record.
std::vector<std::size_t> add_columns(TableFile& table, const CsvRecord& header) {
  std::vector<std::size_t> places;
  std::map<std::string, std::size_t> known;
  for (std::size_t at = 0; at < header.cells.size(); ++at) {
    const std::string& title = header.cells[at];
    if (title.empty()) continue;
    if (const auto [first, is_new] = known.emplace(column_key(title), at); !is_new) {
      refuse_row(table, header.number,
                 fmt::format("columns {} and {} both have the title '{}'. Rename or remove one", first->second + 1,
                             at + 1, title));
    }
    if (is_item_title(title)) continue;
    table.columns.push_back({title, column_key(title)});
    places.push_back(at);
  }
  return places;
}

/// Untitled columns before the first title are the row numbers that pandas and R write.
void require_titles(const TableFile& table, const Sheet& sheet, const CsvRecord& record) {
  const std::vector<std::string>& titles = sheet.header.cells;
  const std::size_t first = std::ranges::find_if_not(titles, &std::string::empty) - titles.begin();
  for (std::size_t at = first; at < record.cells.size(); ++at) {
    if (record.cells[at].empty() || (at < titles.size() && !titles[at].empty())) continue;
    refuse_row(table, record.number,
               fmt::format("'{:.40}' stands in column {}, which has no title. Give it one, or put quotes around a cell "
                           "that holds a {}",
                           record.cells[at], at + 1, sheet.separator == ',' ? "comma" : "separator"));
  }
}

void add_rows(TableFile& table, Sheet& sheet, const std::vector<std::size_t>& places) {
  const std::vector<std::string>& titles = sheet.header.cells;
  const std::size_t item_at = std::ranges::find_if(titles, is_item_title) - titles.begin();
  const std::size_t width = 1 + std::max(item_at, places.empty() ? 0 : places.back());
  std::map<std::string, int> known;
  std::vector<int> short_rows;
  for (CsvRecord& record : sheet.records) {
    require_titles(table, sheet, record);
    if (record.cells.size() < width && record.cells.size() > item_at + 1) short_rows.push_back(record.number);
    record.cells.resize(width);
    TableFile::Row& row = table.rows.emplace_back(TableFile::Row{record.number, record.cells[item_at]});
    if (row.item.empty()) refuse_row(table, row.number, "it names no item. Fill in its cell 'item', or remove the row");
    if (const auto [first, is_new] = known.emplace(row.item, row.number); !is_new)
      refuse_row(table, row.number, fmt::format("'{}' has row {} already. Remove one", row.item, first->second));
    for (const std::size_t at : places) row.cells.push_back(std::move(record.cells[at]));
  }
  if (short_rows.empty()) return;
  table.warnings.push_back(
      fmt::format("{}{}: fewer cells than the header's {}; the last are taken as empty", table.place(short_rows[0]),
                  short_rows.size() > 1 ? fmt::format(" and {} more", short_rows.size() - 1) : "", width));
}

/// Which decimal marks the numbers show that can be read in one way only.
struct MarksSeen {
  bool point = false;
  bool comma = false;
};

MarksSeen marks_in(const TableFile& table, const std::vector<std::size_t>& columns) {
  MarksSeen seen;
  for (const TableFile::Row& row : table.rows) {
    for (const std::size_t column : columns) {
      const TypedNumber number = TypedNumber::of(row.cells[column]);
      seen.point = seen.point || (number.with_point && !number.with_comma);
      seen.comma = seen.comma || (number.with_comma && !number.with_point);
    }
  }
  return seen;
}

/// The columns whose numbers are respelled.
std::vector<std::size_t> columns_with_numbers(const TableFile& table) {
  std::vector<std::size_t> columns;
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const auto is_number = [&](const TableFile::Row& row) {
      const TypedNumber number = TypedNumber::of(row.cells[column]);
      return row.cells[column].empty() || number.with_point || number.with_comma;
    };
    if (table.columns[column].is_setting || std::ranges::all_of(table.rows, is_number)) columns.push_back(column);
  }
  return columns;
}

/// In 1.250 and 1,250 the mark is a decimal one if the table's other numbers agree. Where they say nothing, a point is,
/// and so is a comma between semicolons.
void respell_numbers(TableFile& table, char separator) {
  const std::vector<std::size_t> columns = columns_with_numbers(table);
  const MarksSeen seen = marks_in(table, columns);
  const bool point_is_decimal = seen.point || !seen.comma || separator == ',';
  const bool comma_is_decimal = separator == ';' ? seen.comma || !seen.point : seen.comma && !seen.point;
  bool is_guessing = separator == ';' && !seen.point;  // where semicolons are usual, so are points between thousands
  for (TableFile::Row& row : table.rows) {
    for (const std::size_t column : columns) {
      std::string& cell = row.cells[column];
      const bool is_setting = table.columns[column].is_setting;
      if (!is_setting && separator == ',') continue;
      const auto [with_point, with_comma] = TypedNumber::of(cell);
      const bool has_comma = cell.find(',') != std::string::npos;
      if (!with_point || !with_comma || with_point == with_comma) {
        cell = with_point.value_or(with_comma.value_or(cell));
      } else if (has_comma ? comma_is_decimal : point_is_decimal) {
        if (is_setting && !has_comma && std::exchange(is_guessing, false)) {
          table.warnings.push_back(
              fmt::format("{}: '{}' under {} is read with a decimal point. If {} is meant, write that",
                          table.place(row.number), cell, table.columns[column].title, *with_comma));
        }
        cell = has_comma ? *with_comma : *with_point;
      } else if (is_setting) {
        refuse_row(table, row.number,
                   fmt::format("'{}' under {} may mean {} or {}. Write it without thousands separators, and with the "
                               "decimal mark of the other numbers",
                               cell, table.columns[column].title, *with_point, *with_comma));
      }
    }
  }
}

}  // namespace

std::string TableFile::place(int row_number) const { return fmt::format("{}, row {}", path.string(), row_number); }

std::string column_key(std::string_view title) { return to_lower(join(split(title, " \t\n"), "")); }

TableFile read_table(const fs::path& path, const std::function<bool(const std::string& key)>& is_setting) {
  TableFile table{path};
  Sheet sheet = sheet_of(table);
  add_rows(table, sheet, add_columns(table, sheet.header));
  for (TableFile::Column& column : table.columns) column.is_setting = is_setting(column.key);
  respell_numbers(table, sheet.separator);
  return table;
}

}  // namespace tomobatch
