#include "io/csv.hpp"

#include <csv.h>
#include <utf8.h>

#include <algorithm>
#include <memory>
#include <new>

#include "core/text.hpp"

namespace tomobatch {
namespace {

/// Also without the no-break and zero-width spaces that come along when a cell is pasted.
std::string_view without_blanks(std::string_view cell) {
  for (std::size_t before = 0; before != cell.size();) {
    before = cell.size();
    cell = trim(cell);
    for (const std::string_view blank : {"\u00A0", "\u202F", "\u200B", "\uFEFF"}) {
      if (cell.starts_with(blank)) cell.remove_prefix(blank.size());
      if (cell.ends_with(blank)) cell.remove_suffix(blank.size());
    }
  }
  return cell;
}

struct RecordCollector {
  std::vector<CsvRecord> records;
  CsvRecord open{.number = 1};

  static void add_cell(void* bytes, std::size_t size, void* self) {
    static_cast<RecordCollector*>(self)->open.cells.emplace_back(without_blanks({static_cast<char*>(bytes), size}));
  }
  static void end_record(int /*terminator*/, void* self) {
    auto& [records, open] = *static_cast<RecordCollector*>(self);
    if (!std::ranges::all_of(open.cells, &std::string::empty)) records.push_back(open);
    open.cells.clear();
    ++open.number;
  }
};

}  // namespace

CsvRecords parse_csv(std::string_view text, char separator) {
  csv_parser parser{};
  if (csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL) != 0) throw std::bad_alloc();
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, text.size() + 1);  // or a long cell would grow in small steps
  RecordCollector found;
  const auto cell = &RecordCollector::add_cell;
  const auto end = &RecordCollector::end_record;
  const bool is_whole = csv_parse(&parser, text.data(), text.size(), cell, end, &found) == text.size() &&
                        csv_fini(&parser, cell, end, &found) == 0;
  if (!is_whole && csv_error(&parser) != CSV_EPARSE) throw std::bad_alloc();
  return {std::move(found.records), is_whole ? std::nullopt : std::optional(found.open.number)};
}

std::string as_utf8(std::string_view text) {
  std::string valid;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(valid));
  return valid;
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::vector<std::string> fields = cells;
  for (std::string& field : fields) {
    // A spreadsheet that is set to semicolons or tabs would start a cell behind them.
    if (field.find_first_of(",;\t\"\r\n") == std::string::npos) continue;
    std::string quoted(2 * field.size() + 2, '\0');
    quoted.resize(csv_write(quoted.data(), quoted.size(), field.data(), field.size()));
    field = std::move(quoted);
  }
  return join(fields, ",") + "\r\n";
}

}  // namespace tomobatch
