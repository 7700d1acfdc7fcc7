#pragma once

#include <string>
#include <utility>
#include <vector>

namespace tomobatch {

/// What {dir}, {name}, {item}, {1} and the like stand for in the paths of one item.
struct Templates {
  std::string dir;
  std::string name;
  std::string item;
  std::vector<std::string> wildcards;
  /// Each title of the table with the item's cell.
  std::vector<std::pair<std::string, std::string>> columns;

  /// Throws JobError for a template that no item can have, and ItemError for one that this item lacks. `place` starts
  /// their message.
  std::string fill(const std::string& path, const std::string& place) const;

 private:
  std::string value_of(const std::string& typed, const std::string& place) const;
};

bool has_template(const std::string& path);

}  // namespace tomobatch
