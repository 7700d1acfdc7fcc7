#include "job/templates.hpp"

#include <fmt/format.h>

#include <optional>

#include "core/error.hpp"
#include "core/extent.hpp"
#include "core/text.hpp"
#include "io/table_file.hpp"

namespace tomobatch {
namespace {

/// With its braces.
std::optional<Range> next_template(const std::string& path, std::size_t from) {
  for (std::size_t open = path.find('{', from); open != std::string::npos; open = path.find('{', open + 1)) {
    const std::size_t close = path.find_first_of("{}", open + 1);
    if (close != std::string::npos && path[close] == '}' && close > open + 1)
      return Range{static_cast<Index>(open), static_cast<Index>(close + 1 - open)};
  }
  return std::nullopt;
}

}  // namespace

bool has_template(const std::string& path) { return next_template(path, 0).has_value(); }

std::string Templates::value_of(const std::string& typed, const std::string& place) const {
  const std::string key = column_key(typed);
  if (key == "dir") return dir;
  if (key == "name") return name;
  if (key == "item") return item;
  const double number = key.find_first_not_of("0123456789") == std::string::npos ? parse_number(key).value_or(0) : 0;
  if (number >= 1 && number <= static_cast<double>(wildcards.size()))
    return wildcards[static_cast<std::size_t>(number) - 1];
  std::vector<std::string> known{"dir", "name", "item", "1"};
  for (const auto& [title, cell] : columns) {
    if (known.emplace_back(column_key(title)) != key) continue;
    if (cell.empty()) throw ItemError(fmt::format("{}: the table has no '{}' for this item", place, title));
    return cell;
  }
  if (number >= 1) {
    throw MismatchError(fmt::format("{}: there is no {{{}}}, since the input's pattern has {}", place, typed,
                                    count_of(std::ssize(wildcards), "wildcard")));
  }
  throw JobError(
      fmt::format("{}: {{{}}} is no template, and no column of input.table. {}", place, typed, suggest(key, known)));
}

std::string Templates::fill(const std::string& path, const std::string& place) const {
  std::string filled;
  std::size_t done = 0;
  while (const std::optional<Range> found = next_template(path, done)) {
    filled += path.substr(done, found->first - done) + value_of(path.substr(found->first + 1, found->count - 2), place);
    done = found->end();
    // A ** may match no folder, which must not turn the path into one from the root.
    if (filled.empty() && path[done] == '/') filled = ".";
  }
  return filled + path.substr(done);
}

}  // namespace tomobatch
