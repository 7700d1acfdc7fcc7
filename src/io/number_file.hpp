#pragma once

#include <vector>

#include "files/file.hpp"

namespace tomobatch {

/// Angles or vectors, from a text file or an HDF5 dataset.
struct NumberFile {
  std::vector<double> numbers;
  std::size_t columns = 1;
  bool were_radians = false;  // by the file's own word, and are now degrees
  std::vector<fs::path> files;
};

}  // namespace tomobatch
