#pragma once

#include <span>
#include <string>
#include <vector>

#include "files/file.hpp"

namespace tomobatch {

struct IndexRow {
  std::string name;
  std::string status;  // done, failed or unfinished
  double seconds = 0;
  std::string error;

  bool is_done() const { return status == "done"; }
};

/// A table of all items, and a link to each finished one. Links are relative, so that the folder can be moved.
void write_index(const fs::path& path, std::span<const IndexRow> rows);
/// The same table, and a copy of each finished item from `folder`.
void write_merged(const fs::path& path, const fs::path& folder, std::span<const IndexRow> rows);
/// Empty if the file is neither an index nor a merged file.
std::vector<IndexRow> read_index(const fs::path& path);

}  // namespace tomobatch
