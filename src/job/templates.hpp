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

  /// Throws JobError for a template that no item can have, and ItemError for one that this item lacks.
  std::string fill(const std::string& path) const;

 private:
  std::string value_of(const std::string& key) const;
};

bool has_template(const std::string& path);

}  // namespace tomobatch
