#pragma once

#include <cmath>
#include <vector>

#include "backend/statistics.hpp"

namespace tomobatch::cpu {

/// A function's values at the whole numbers of a binning's range. Most scans hold nothing else, and looking a voxel
/// up costs half of placing it among the bins. The results are the same.
template <class T>
class WholeNumberTable {
 public:
  /// Serves no value.
  WholeNumberTable() = default;

  /// Stays empty unless the range is short beside the number of voxels to look up.
  template <class Function>
  WholeNumberTable(const Binning& binning, Index voxels, Function function)
      : first_(std::ceil(binning.least)), last_(std::floor(binning.most)) {
    constexpr float kExactBelow = 1 << 23;
    constexpr Index kMostEntries = 1 << 16;
    if (first_ < -kExactBelow || last_ > kExactBelow) return;
    const auto count = static_cast<Index>(last_ - first_) + 1;
    if (count > kMostEntries || 8 * count > voxels) return;
    for (Index i = 0; i < count; ++i) entries_.push_back(function(first_ + static_cast<float>(i)));
  }

  /// Gives each value's place in the table, or false if any has none.
  bool find(const float* values, Index count, int* places) const {
    if (entries_.empty() || values[0] != std::floor(values[0])) return false;
    const float first = first_;
    const float last = last_;
    int misses = 0;
    for (Index i = 0; i < count; ++i) {
      const int whole = static_cast<int>(at_most(values[i] > first ? values[i] : first, last));
      misses += static_cast<float>(whole) != values[i] ? 1 : 0;
      places[i] = whole - static_cast<int>(first);
    }
    return misses == 0;
  }

  const T* entries() const { return entries_.data(); }

 private:
  float first_ = 0;
  float last_ = 0;
  std::vector<T> entries_;
};

}  // namespace tomobatch::cpu
