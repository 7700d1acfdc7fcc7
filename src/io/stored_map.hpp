#pragma once

#include <string>
#include <vector>

#include "files/file.hpp"

namespace tomobatch {

/// What `equalize` has learnt and stored in a result.
struct StoredMap {
  std::string method;
  std::vector<double> edges;   // of its bins; none for landmarks
  std::vector<double> levels;  // one for each bin, or the standard
};

/// `inner` may name an item of a merged file, or the group of one of several stages. Throws ItemError.
StoredMap read_stored_map(const fs::path& path, const std::string& inner);

}  // namespace tomobatch
