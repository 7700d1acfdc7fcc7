#include "io/angle_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <functional>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/hdf5_input.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostBytes = 64 << 20;
constexpr std::string_view kSeparators = " \t,;\"'[]";

struct Row {
  int line;
  std::string text;
  std::vector<std::string> fields;
  std::string title;  // the last above the numbers, in lower case
};

/// A title starts with a word. "nan" is none, and neither is a mistyped number such as "1.5x".
bool is_title(const Row& row) {
  const std::string first = to_lower(row.fields[0]);
  const bool has_number =
      std::isdigit(static_cast<unsigned char>(first[std::min(first.find_first_not_of("+-."), first.size() - 1)])) != 0;
  return !has_number && !first.starts_with("−") && !first.ends_with("nan") && !first.ends_with("inf");
}

/// "0,5 1,5" and "0,5; 1,5" mix two separators, and the comma is then a decimal one.
bool has_decimal_comma(const Row& row, bool alone) {
  const std::vector<std::string> groups = split(row.text, " \t;\"");
  const auto is_decimal = [](const std::string& group) {
    return split(group, ",").size() == 2 && group.find('.') == std::string::npos;
  };
  return (!alone || groups.size() > 1) && std::ranges::any_of(groups, is_decimal);
}

std::vector<Row> rows_of(const fs::path& path) {
  std::istringstream stream;
  try {
    stream.str(read_text(path, kMostBytes));
  } catch (const ItemError& error) {
    throw JobError(error.what());
  }
  std::vector<Row> rows;
  int line = 0;
  std::string title;
  for (std::string text; std::getline(stream, text);) {
    text.resize(std::min(text.size(), text.find('#')));
    Row row{++line, text, split(text, kSeparators), title};
    if (row.fields.empty()) continue;
    if (rows.empty() && is_title(row)) {
      title = to_lower(text);
    } else {
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

std::string place_of(const fs::path& path, const Row& row) {
  return fmt::format("{}:{}: '{}'", path.string(), row.line, trim(row.text).substr(0, 40));
}

void append_numbers(const fs::path& path, const Row& row, std::vector<double>& numbers) {
  for (const std::string& field : row.fields) {
    const std::optional<double> number = parse_number(field);
    if (!number)
      throw JobError(fmt::format("{}:{}: '{}' is not a finite number", path.string(), row.line, field.substr(0, 40)));
    numbers.push_back(*number);
  }
}

bool has_empty_last_cell(const Row& row) {
  const char last = trim(row.text).back();
  return (last == ',' || last == ';') && split(trim(row.title), std::string(1, last)).size() > 1 &&
         std::ranges::count(row.text, last) == 1;
}

/// Whether each row has two fields, of which this one goes up by one from 0 or 1.
bool counts_rows(const std::vector<Row>& rows, std::size_t column) {
  if (!std::ranges::all_of(rows, [](const Row& row) { return row.fields.size() == 2; })) return false;
  const std::optional<double> first = parse_number(rows[0].fields[column]);
  double next = first.value_or(-1);
  return (next == 0 || next == 1) &&
         std::ranges::all_of(rows, [&](const Row& row) { return parse_number(row.fields[column]) == next++; });
}

/// Angles in steps of one degree count too, and 0,5 1,5 2,5 may be decimals. So the second column must look like
/// angles.
bool has_row_numbers(const std::vector<Row>& rows) {
  if (rows.size() < 3 || !counts_rows(rows, 0)) return false;
  const auto names_angles = [](const std::string& title) {
    return std::ranges::any_of(std::array{"ang", "theta", "deg", "rad", "rot"},
                               [&](const char* word) { return title.find(word) != std::string::npos; });
  };
  const std::vector<std::string> titles = split(rows[0].title, kSeparators);
  if (!titles.empty() && names_angles(titles[0])) return false;
  const auto second = [](const Row& row) { return parse_number(row.fields[1]); };
  if (std::ranges::adjacent_find(rows, std::not_equal_to(), second) == rows.end()) return false;
  if (names_angles(rows[0].title)) return true;
  const bool rises = std::ranges::is_sorted(rows, {}, second);
  if (std::ranges::all_of(rows, [](const Row& row) { return has_decimal_comma(row, false); }))
    return rises && rows[1].fields[1].size() < rows.back().fields[1].size();
  return rises || std::ranges::is_sorted(rows, std::greater(), second);
}

/// Nothing if the name is that of another kind of file.
std::optional<NumberFile> numbers_in_hdf5(const fs::path& name) {
  const auto [path, inner] = FileName::of(name);
  try {
    if (!is_hdf5(path) && inner.empty()) return std::nullopt;
    if (!is_hdf5(path)) refuse_file(path, fmt::format("it is not an HDF5 file, so it has no {}. Leave :: out", inner));
    NumberFile stored = read_hdf5_numbers(path, inner);
    if (!std::ranges::all_of(stored.numbers, [](double value) { return std::isfinite(value); }))
      refuse_file(name, "not all its numbers are finite");
    return stored;
  } catch (const ItemError& error) {
    throw JobError(error.what());
  }
}

}  // namespace

NumberFile read_angles(const fs::path& name) {
  if (std::optional<NumberFile> stored = numbers_in_hdf5(name)) {
    if (stored->numbers.empty() || (stored->columns != 1 && stored->columns != stored->numbers.size()))
      throw JobError(name.string() + ": it is no list of angles");
    return *stored;
  }
  std::vector<Row> rows = rows_of(name);
  if (rows.empty()) throw JobError(name.string() + ": it holds no angles. Write one number on each line");
  const bool is_numbered = has_row_numbers(rows);
  std::vector<double> angles;
  for (Row& row : rows) {
    if (is_numbered) row.fields.erase(row.fields.begin());
    if (rows.size() > 1 && row.fields.size() == 1 && has_empty_last_cell(row))
      throw JobError(place_of(name, row) + " has nothing under the last title. Keep only the column of the angles");
    if (!is_numbered && has_decimal_comma(row, rows.size() == 1))
      throw JobError(place_of(name, row) +
                     " has a decimal comma, or two columns. Write one column, with decimal points");
    append_numbers(name, row, angles);
    if (rows.size() > 1 && row.fields.size() > 1)
      throw JobError(place_of(name, row) + " has several columns. Keep only that of the angles");
  }
  return {.numbers = angles, .files = {name}};
}

NumberFile read_rows(const fs::path& path, std::size_t columns) {
  if (std::optional<NumberFile> stored = numbers_in_hdf5(path)) {
    if (stored->numbers.empty() || stored->columns != columns)
      throw JobError(
          fmt::format("{}: its rows have {} numbers in place of {}", path.string(), stored->columns, columns));
    return *stored;
  }
  std::vector<double> numbers;
  for (const Row& row : rows_of(path)) {
    if (row.fields.size() != columns) {
      throw JobError(
          fmt::format("{} has {} numbers in place of {}{}", place_of(path, row), row.fields.size(), columns,
                      has_decimal_comma(row, true) ? ". Write decimal points in place of decimal commas" : ""));
    }
    append_numbers(path, row, numbers);
  }
  if (numbers.empty())
    throw JobError(fmt::format("{}: it holds no numbers. Write {} on each line", path.string(), columns));
  return {.numbers = numbers, .columns = columns, .files = {path}};
}

}  // namespace tomobatch
