#pragma once

#include "backend/device.hpp"

// Paganin's filter, 1 / (1 + (2 pi decay f)^2). Rows are transformed by FFT, and each of their frequencies is then
// filtered across the rows by taps of its own. Most need only a few, and a row's bits do not depend on its slab.

namespace tomobatch {

class PaganinFilter {
 public:
  /// A transform must hold what the filter reaches to both sides.
  static constexpr double kLongestDecay = 200;

  /// The kernel falls by a factor of e within so many columns, and so many rows.
  PaganinFilter(Extent scan, double decay_columns, double decay_rows);

  /// The rows that it takes above and below each.
  int reach() const { return reach_; }
  /// Filters the `wanted` slices in place. The others must be all that the scan has within reach of them.
  void apply(Device& device, const SlabView& rows, Range wanted) const;
  std::size_t working_bytes(Index rows, Index wanted) const;

 private:
  LineSegments segments_;
  Index lines_at_once_;
  double decay_columns_;
  double decay_rows_;
  int reach_;
};

}  // namespace tomobatch
