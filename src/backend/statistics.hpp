#pragma once

#include <cfloat>
#include <cmath>
#include <cstring>

#include "core/extent.hpp"

namespace tomobatch {

/// Describes the finite values of some voxels.
struct Summary {
  float min = INFINITY;
  float max = -INFINITY;
  double sum = 0;
  double squares = 0;
  Index count = 0;

  TOMOBATCH_PORTABLE void merge(const Summary& other) {
    min = at_most(min, other.min);
    max = at_least(max, other.max);
    sum += other.sum;
    squares += other.squares;
    count += other.count;
  }
  float magnitude() const { return count == 0 ? 0 : at_least(std::abs(min), std::abs(max)); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(min, max, sum, squares, count);
  }
};

/// Equal bins from `low` to `high`, with NumPy's edges.
struct Binning {
  double low;
  double width;
  double per_width;
  int bins;
  float least;  // the range as floats, perhaps a little wider
  float most;

  /// A range without width, or without values, is widened by half a unit to each side, as in NumPy.
  static Binning over(double low, double high, int bins) {
    if (!(low <= high)) low = high = 0;
    const double margin = low == high ? at_least(0.5, std::abs(low) * 1e-6) : 0;
    const double width = (high - low + 2 * margin) / bins;
    return {low - margin,
            width,
            1 / width,
            bins,
            static_cast<float>(at_least<double>(low - 2 * margin, -FLT_MAX)),
            static_cast<float>(at_most<double>(high + 2 * margin, FLT_MAX))};
  }

  TOMOBATCH_PORTABLE double edge(double index) const {
#ifdef __CUDA_ARCH__
    return __dmul_rn(index, width) + low;  // a fused multiply-add would round differently from NumPy
#else
    return index * width + low;
#endif
  }

  /// The edge nearest to a value, which is first brought into the range (NaN to its start). Choices are made in
  /// floats and integers, since those in double would halve a vector's worth.
  struct Place {
    double value;
    double position;  // in bins from the start, plus a half
    int edge;
  };
  TOMOBATCH_PORTABLE Place place_of(float value) const {
    const double inside = at_most(value > least ? value : least, most);
    const double position = (inside - low) * per_width + 0.5;
    return {inside, position, at_most(at_least(static_cast<int>(position), 0), bins)};
  }

  /// A value on an edge goes to the upper bin; one outside the range goes to an outermost bin.
  TOMOBATCH_PORTABLE int bin_of(float value) const {
    // Rounding can misplace a value only across the nearest edge, so that one comparison settles it.
    const Place place = place_of(value);
    const bool is_below = std::signbit(static_cast<float>(place.value - edge(place.edge)));
    return at_most(at_least(place.edge - (is_below ? 1 : 0), 0), bins - 1);
  }
};

/// Bins for one round of a search for percentiles. A value's *key* is its bits in a form that sorts as the values do.
/// Each of the prefixes has a group of bins, for the next `bits` of the keys that start with it.
struct Digits {
  static constexpr int kMostGroups = 22;

  int bits;
  int bits_below;
  int groups;
  std::uint32_t prefixes[kMostGroups];

  TOMOBATCH_PORTABLE static std::uint32_t key_of(float value) {
    std::uint32_t stored = 0;
    std::memcpy(&stored, &value, sizeof(stored));
    return (stored >> 31U) != 0 ? ~stored : stored | 1U << 31U;
  }
  TOMOBATCH_PORTABLE int per_group() const { return 1 << bits; }
  TOMOBATCH_PORTABLE int bins() const { return groups << bits; }
  TOMOBATCH_PORTABLE std::uint32_t prefix_of(std::uint32_t key) const { return key >> bits_below >> bits; }
  TOMOBATCH_PORTABLE int digit_of(std::uint32_t key) const {
    return static_cast<int>(key >> bits_below & (per_group() - 1));
  }
  /// -1 if it has none.
  TOMOBATCH_PORTABLE int group_of(std::uint32_t prefix) const {
    int group = -1;
    for (int own = 0; own < kMostGroups; ++own) group = own < groups && prefixes[own] == prefix ? own : group;
    return group;
  }
};

}  // namespace tomobatch
