#pragma once

#include "algorithms/percentiles.hpp"

namespace tomobatch {

/// The mean and the standard deviation of the finite values that a mask keeps.
struct Spread {
  double mean = NAN;  // if there are none
  double deviation = NAN;

  /// One slab's sums, which add up exactly, and the range of its values. Takes memory for one slice.
  static std::pair<Counts, Summary> sum_up(Device& device, const SlabView& slab, Field mask);
  static Spread of(std::span<const std::uint64_t> sums);
};

}  // namespace tomobatch
