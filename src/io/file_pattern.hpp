#pragma once

#include <string>
#include <vector>

#include "io/file.hpp"

namespace tomobatch {

struct Match {
  std::string path;
  std::string relative;  // below the pattern's last folder without a wildcard
};

/// The files that a pattern with *, ?, [...] and ** names, sorted. As in a shell, wildcards pass over hidden files.
/// A relative pattern starts at `folder`, whose own name is never taken as a pattern.
std::vector<Match> match_files(const fs::path& folder, const std::string& pattern);

}  // namespace tomobatch
