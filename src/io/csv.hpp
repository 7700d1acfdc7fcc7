#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tomobatch {

struct CsvRecord {
  int number = 0;  // from 1, as a spreadsheet shows it
  std::vector<std::string> cells;
};

struct CsvRecords {
  std::vector<CsvRecord> records;  // without those that are blank
  std::optional<int> misquoted;    // the number of the record at which reading had to end
};

/// Splits text with plain newlines, and drops the blanks around each cell.
CsvRecords parse_csv(std::string_view text, char separator);

/// With U+FFFD in place of bytes that are no UTF-8, as those of a file's name may be.
std::string as_utf8(std::string_view text);

/// A record of RFC 4180 with its line end. Only the cells that need quotes get them.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace tomobatch
