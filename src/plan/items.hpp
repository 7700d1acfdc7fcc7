#pragma once

#include "job/job.hpp"
#include "job/templates.hpp"
#include "plan/item_plan.hpp"

namespace tomobatch {

/// One input, with one combination of a sweep's values.
struct Item {
  using Cells = std::vector<std::pair<std::string, std::string>>;

  std::string name;  // its result's path below the output directory, without .h5
  std::string path;  // of a series, its pattern; either may end in ::/inner/path
  bool is_series = false;
  std::string input_name;              // the name without the combination
  Cells swept;                         // each key with its value as typed
  Cells columns;                       // of its row in the table, but for `item`
  std::vector<std::string> wildcards;  // what they have matched
  std::optional<std::size_t> row;      // its place among those of the table
  Index combination = 0;

  Templates templates() const;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(name, path, is_series, input_name, swept, columns, wildcards, row, combination);
  }
};

/// The job's inputs, each once for each combination and without its own outputs. Throws JobError if a pattern matches
/// nothing, or names collide.
std::vector<Item> list_items(const Job& job);

/// Both must have their links resolved.
bool is_below(const fs::path& folder, const fs::path& path);
/// Whether the file lies in an output directory and is of a kind that a run writes there.
bool is_output_in(const fs::path& directory, const fs::path& path);

}  // namespace tomobatch
