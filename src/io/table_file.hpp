#pragma once

#include <functional>
#include <string>
#include <vector>

#include "files/file.hpp"

namespace tomobatch {

/// A spreadsheet with a row for each item.
struct TableFile {
  struct Column {
    std::string title;  // as typed
    std::string key;    // column_key(title)
    bool is_setting = false;
  };
  struct Row {
    int number = 0;  // as a spreadsheet shows it
    std::string item;
    std::vector<std::string> cells;  // one for each column
  };

  fs::path path;
  std::vector<Column> columns;  // all but `item`
  std::vector<Row> rows;
  std::vector<std::string> warnings;

  /// "FILE, row N".
  std::string place(int row_number) const;
};

/// What titles are compared by: the title in lower case and without blanks.
std::string column_key(std::string_view title);

/// Reads cells that commas, semicolons or tabs separate, from the row with the title `item` on, and drops the blanks
/// around them. Numbers get decimal points in the columns whose key `is_setting`, and in those that hold nothing else.
/// Throws JobError with the row for anything that could be read in two ways.
TableFile read_table(const fs::path& path, const std::function<bool(const std::string& key)>& is_setting);

}  // namespace tomobatch
