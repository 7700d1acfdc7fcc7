#pragma once

#include <cstring>
#include <utility>

#include "backend/poisson.hpp"
#include "backend/sorting_network.hpp"
#include "backend/voxel_ops.hpp"

// Corrections of measured projections, and noise for simulated ones.

namespace tomobatch::ops {

/// Averages the lines of each slice of `source` into one line, leaving out values that are not finite.
struct MeanOfLines {
  const float* source;
  Extent extent;  // of the source

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const float* first = source + at.slice * extent.cells() + at.column;
    double sum = 0;
    int count = 0;
    for (Index line = 0; line < extent.lines; ++line) {
      const float value = first[line * extent.columns];
      sum += is_finite(value) ? value : 0;
      count += is_finite(value) ? 1 : 0;
    }
    return static_cast<float>(sum / count);
  }
};

/// Flat-field correction; both fields hold one line a slice. A pixel whose flat is not above its dark knows
/// nothing of the object, so it shows none (1) and is counted.
struct Normalize {
  Field flat;
  Field dark;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const float zero = dark.at(at.slice, at.column);
    const float span = flat.at(at.slice, at.column) - zero;
    return span > 0 ? (value - zero) / span : 1;
  }
  TOMOBATCH_PORTABLE bool flags(const Voxel& at, float /*value*/) const {
    return at.line == 0 && !(flat.at(at.slice, at.column) - dark.at(at.slice, at.column) > 0);
  }
};

struct MinusLog {
  float floor;

  TOMOBATCH_PORTABLE float operator()(const Voxel& /*at*/, float value) const {
    return -std::log(at_least(value, floor));
  }
  TOMOBATCH_PORTABLE bool flags(const Voxel& /*at*/, float value) const { return value < floor; }
};

/// Draws a count for each ray, and turns it back into a line integral. A count of zero is taken as one.
struct AddNoise {
  static constexpr double kMostPhotons = 1e30;

  double photons;
  std::uint64_t key;
  Index first_slice;
  Index cells;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float integral) const {
    if (std::isnan(integral)) return integral;
    RandomStream random(key, (first_slice + at.slice) * cells + at.cell);
    const double mean = at_most(photons * std::exp(-static_cast<double>(integral)), double{kMostPhotons});
    return static_cast<float>(std::log(photons / at_least(draw_poisson(mean, random), 1.0)));
  }
  /// Rays that expect less than one photon.
  TOMOBATCH_PORTABLE bool flags(const Voxel& /*at*/, float integral) const {
    return integral > static_cast<float>(std::log(photons));
  }
};

/// One line a slice: 1 where a column of `source` has two different finite values, else 0.
struct ColumnVaries {
  SlabView source;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const float* column = source.values + at.slice * source.extent.cells() + at.column;
    float seen = NAN;
    for (Index line = 0; line < source.extent.lines; ++line) {
      const float value = column[line * source.extent.columns];
      if (is_finite(value) && is_finite(seen) && value != seen) return 1;
      seen = is_finite(value) ? value : seen;
    }
    return 0;
  }
};

/// Copies `source`, and interpolates along its lines across values that are not finite and columns that `live` drops.
struct BridgeGaps {
  SlabView source;
  Field live = Field::uniform(1);  // one line a slice

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const int columns = static_cast<int>(source.extent.columns);
    const float* line = source.values + (at.slice * source.extent.lines + at.line) * columns;
    const auto is_gap = [&](int column) { return !is_finite(line[column]) || !live.keeps(at.slice, column); };
    if (!is_gap(at.column)) return line[at.column];
    int left = at.column;
    int right = at.column;
    while (left >= 0 && is_gap(left)) --left;
    while (right < columns && is_gap(right)) ++right;
    if (left < 0 || right == columns) return left >= 0 ? line[left] : right < columns ? line[right] : 0;
    return line[left] +
           (line[right] - line[left]) * static_cast<float>(at.column - left) / static_cast<float>(right - left);
  }
};

/// The line that each value of `source` would stand in if its column were sorted. Counting needs no memory and no
/// branches, and suits few lines.
struct RankInColumn {
  SlabView source;

  TOMOBATCH_PORTABLE int terms() const { return static_cast<int>(source.extent.lines); }
  TOMOBATCH_PORTABLE float term(const Voxel& at, int line) const {
    const float* slice = source.values + at.slice * source.extent.cells();
    const float own = load_constant(slice + at.line * source.extent.columns + at.column);
    const float other = load_constant(slice + line * source.extent.columns + at.column);
    const float tie = other == own && line < at.line ? 1 : 0;
    return other < own ? 1 : tie;
  }
};

/// Finite values with their places, as numbers that sort by the value and then by the place.
struct SortKeys {
  TOMOBATCH_PORTABLE static std::uint64_t of(float value, int place) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof(bits));
    bits = (bits >> 31U) != 0 && value != 0 ? ~bits : bits | 1U << 31U;
    return std::uint64_t{bits} << 32U | static_cast<std::uint32_t>(place);
  }
  TOMOBATCH_PORTABLE static int place_in(std::uint64_t key) { return static_cast<int>(key & 0xFFFFFFFFU); }

  /// A heap sort, since it takes no room. Each hole sinks to a leaf before its key rises, which saves branches.
  TOMOBATCH_PORTABLE static void sort(std::uint64_t* keys, int count) {
    for (int top = count / 2 - 1; top >= 0; --top) settle(keys, top, count, keys[top]);
    for (int end = count - 1; end > 0; --end) {
      const std::uint64_t key = keys[end];
      keys[end] = keys[0];
      settle(keys, 0, end, key);
    }
  }
  TOMOBATCH_PORTABLE static void settle(std::uint64_t* keys, int top, int end, std::uint64_t key) {
    int hole = top;
    for (int child = 2 * hole + 1; child < end; hole = child, child = 2 * hole + 1) {
      child += static_cast<int>(keys[at_most(child + 1, end - 1)] > keys[child]);
      keys[hole] = keys[child];
    }
    for (; hole > top && keys[(hole - 1) / 2] < key; hole = (hole - 1) / 2) keys[hole] = keys[(hole - 1) / 2];
    keys[hole] = key;
  }
};

/// The lines of RankInColumn by sorting. A voxel stands for a column of `source`, counted through all its slices, of
/// which each slice of the slab has `each`.
struct SortColumn {
  SlabView source;
  float* ranks;         // shaped like the source
  std::uint64_t* keys;  // as many
  int each;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float old) const {
    const Index columns = source.extent.columns;
    const int lines = static_cast<int>(source.extent.lines);
    const Index column = at.slice * each + at.column;
    if (column >= columns * source.extent.slices) return old;
    const Index first = column / columns * source.extent.cells() + column % columns;
    std::uint64_t* own = keys + column * lines;
    for (int line = 0; line < lines; ++line) own[line] = SortKeys::of(source.values[first + line * columns], line);
    SortKeys::sort(own, lines);
    for (int rank = 0; rank < lines; ++rank)
      ranks[first + SortKeys::place_in(own[rank]) * columns] = static_cast<float>(rank);
    return old;
  }
};

/// Stores each value in the line of `target` that `lines` names for it.
struct MoveToLines {
  SlabView target;
  Field lines;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const auto line = static_cast<Index>(lines.at(at.slice, at.cell));
    target.values[(at.slice * target.extent.lines + line) * target.extent.columns + at.column] = value;
    return value;
  }
};

/// The way back from MoveToLines. A value that is not finite becomes NaN, which a solver then leaves out and counts.
struct TakeFromLines {
  SlabView source;
  Field lines;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const auto line = static_cast<Index>(lines.at(at.slice, at.cell));
    return 0 * value +
           load_constant(source.values + (at.slice * source.extent.lines + line) * source.extent.columns + at.column);
  }
};

/// The median of the columns of `source` within `reach`. Near the ends the window narrows, so that a slope stays as it
/// is.
struct MedianInLine {
  static constexpr int kMostReach = 15;

  SlabView source;
  int reach;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const int columns = static_cast<int>(source.extent.columns);
    const int half = at_most(reach, at_most(at.column, columns - 1 - at.column));
    const float* middle = source.values + (at.slice * source.extent.lines + at.line) * columns + at.column;
    return median_around(middle, half, std::make_integer_sequence<int, 2 * kMostReach + 2>());
  }

 private:
  /// Infinities of both signs fill the window up, and leave its median where it is.
  template <int... kPlaces>
  TOMOBATCH_PORTABLE static float median_around(const float* middle, int half,
                                                std::integer_sequence<int, kPlaces...> /*places*/) {
    float window[] = {(std::abs(kPlaces - kMostReach) <= half ? load_constant(middle + kPlaces - kMostReach)
                       : kPlaces < kMostReach                 ? -INFINITY
                                                              : INFINITY)...};
    sort_by_network<0, sizeof...(kPlaces)>(window);
    return window[kMostReach];
  }
};

/// The medians of MedianInLine for all of `source`, at a cost that hardly grows with the window. A voxel stands for
/// `length` columns of one line: its slice is that line, counted through all slices, and its column the segment.
struct SlideMedian {
  SlabView source;
  float* medians;       // shaped like the source
  std::uint64_t* keys;  // `length + 2 reach` for each voxel
  int reach;
  int length;

  TOMOBATCH_PORTABLE static int is_within(std::uint64_t key, int left, int right) {
    return SortKeys::place_in(key) >= left && SortKeys::place_in(key) < right ? 1 : 0;
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float old) const {
    const int columns = static_cast<int>(source.extent.columns);
    const float* line = source.values + at.slice * columns;
    std::uint64_t* own = keys + (at.slice * ceil_div(columns, length) + at.column) * (length + 2 * reach);
    const int first = at.column * length;
    const int end = at_most(first + length, columns);
    int left = at_least(first - reach, 0);  // the window, without its right end
    int right = left;
    const int count = at_most(end + reach, columns) - left;
    for (int i = 0; i < count; ++i) own[i] = SortKeys::of(line[left + i], left + i);
    SortKeys::sort(own, count);

    int place = 0;
    int below = 0;  // in the window, before `place`
    for (int column = first; column < end; ++column) {
      const int half = at_most(reach, at_most(column, columns - 1 - column));
      for (; right <= column + half; ++right) below += static_cast<int>(SortKeys::of(line[right], right) < own[place]);
      for (; left < column - half; ++left) below -= static_cast<int>(SortKeys::of(line[left], left) < own[place]);
      while (below > half) --place, below -= is_within(own[place], left, right);
      while (below < half || is_within(own[place], left, right) == 0)
        below += is_within(own[place], left, right), ++place;
      medians[at.slice * columns + column] = line[SortKeys::place_in(own[place])];
    }
    return old;
  }
};

}  // namespace tomobatch::ops
