#pragma once

#include <string>
#include <vector>

#include "files/file.hpp"

namespace tomobatch {

struct Match {
  std::string path;
  std::string relative;  // below the pattern's last folder without a wildcard
  bool is_file = true;   // or a folder on the way that cannot be searched, which may hide matches
  /// What each wildcard has matched, by the part of the pattern between slashes. A run of ? and [...] counts as one.
  std::vector<std::vector<std::string>> wildcards;
};

/// The files that a pattern with *, ?, [...] and ** names, sorted. As in a shell, wildcards pass over hidden files.
/// A relative pattern starts at `folder`, whose own name is never taken as a pattern. Throws JobError
/// for a folder that cannot be listed.
std::vector<Match> match_files(const fs::path& folder, const std::string& pattern);

}  // namespace tomobatch
