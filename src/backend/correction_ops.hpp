#pragma once

#include "backend/scan_ops.hpp"

// Corrections that take a pixel's neighbours, or more than one flat. A *frame* is one line of all slices.

namespace tomobatch::ops {

/// The value that `rank` of the `count` values come before. NaN counts as the greatest. It takes no room: each guess
/// that fails narrows the range that the next must lie in.
template <class ValueAt>
TOMOBATCH_PORTABLE float select_rank(int count, int rank, const ValueAt& value_at) {
  float low = -INFINITY;
  float high = INFINITY;
  for (int tried = 0; tried < count; ++tried) {
    const float guess = value_at(tried % 2 == 0 ? count / 2 + tried / 2 : count / 2 - 1 - tried / 2);
    if (!(guess > low && guess < high)) continue;
    int below = 0;
    int equal = 0;
    for (int i = 0; i < count; ++i) {
      const float other = value_at(i);
      below += other < guess ? 1 : 0;
      equal += other == guess ? 1 : 0;
    }
    if (below <= rank && rank < below + equal) return guess;
    (below > rank ? high : low) = guess;
  }
  return NAN;
}

/// As MeanOfLines, with NumPy's median.
struct MedianOfLines {
  SlabView source;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const float* first = source.values + at.slice * source.extent.cells() + at.column;
    const int lines = static_cast<int>(source.extent.lines);
    const auto value_at = [first, columns = source.extent.columns](int line) {
      return is_finite(first[line * columns]) ? first[line * columns] : NAN;
    };
    int count = 0;
    for (int line = 0; line < lines; ++line) count += is_finite(value_at(line)) ? 1 : 0;
    const float upper = select_rank(lines, count / 2, value_at);
    return count % 2 != 0 ? upper : 0.5F * upper + 0.5F * select_rank(lines, count / 2 - 1, value_at);
  }
};

/// Normalize with a flat that runs linearly from one to another.
struct NormalizeBetween {
  Normalize first;
  Field last_flat;
  float start;  // of the way, at the first line
  float step;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const float flat = first.flat.at(at.slice, at.column);
    const float share = start + step * static_cast<float>(at.line);
    return Normalize{{nullptr, 0, flat + share * (last_flat.at(at.slice, at.column) - flat)}, first.dark}(at, value);
  }
  TOMOBATCH_PORTABLE bool flags(const Voxel& at, float value) const {
    return first.flags(at, value) || Normalize{last_flat, first.dark}.flags(at, value);
  }
};

/// The mean of the finite values among the `count` at each end of a line. A voxel's column is that line.
struct MeanOfEnds {
  SlabView source;
  int count;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const float* line = source.values + (at.slice * source.extent.lines + at.column) * source.extent.columns;
    double sum = 0;
    int finite = 0;
    for (int i = 0; i < 2 * count; ++i) {
      const float value = line[i < count ? i : source.extent.columns - 2 * count + i];
      sum += is_finite(value) ? value : 0;
      finite += is_finite(value) ? 1 : 0;
    }
    return static_cast<float>(sum / finite);
  }
};

/// Lines whose divisor is not above zero stay as they are, and are counted.
struct DivideLines {
  Field divisors;  // one for each line

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const float divisor = divisors.at(at.slice, at.line);
    return divisor > 0 ? value / divisor : value;
  }
  TOMOBATCH_PORTABLE bool flags(const Voxel& at, float /*value*/) const {
    return at.column == 0 && !(divisors.at(at.slice, at.line) > 0);
  }
};

/// One without a constant term.
struct Polynomial {
  static constexpr int kMostTerms = 12;

  float coefficients[kMostTerms];  // from the first power on

  TOMOBATCH_PORTABLE float operator()(const Voxel& /*at*/, float value) const {
    float sum = 0;
    for (int term = kMostTerms - 1; term >= 0; --term) sum = (sum + coefficients[term]) * value;
    return sum;
  }
};

/// The pixels of a frame within `reach` of one, with the source's edges repeated.
struct Neighbours {
  SlabView source;
  int reach;

  TOMOBATCH_PORTABLE int size() const { return 2 * reach + 1; }
  TOMOBATCH_PORTABLE float at(Index slice, int line, int column) const {
    const Extent& extent = source.extent;
    return load_constant(source.values + at_most(at_least<Index>(slice, 0), extent.slices - 1) * extent.cells() +
                         line * extent.columns + at_most(at_least(column, 0), static_cast<int>(extent.columns) - 1));
  }
  TOMOBATCH_PORTABLE float median(Index slice, int line, int column) const {
    const auto value_at = [self = *this, slice, line, column](int i) {
      return self.at(slice + i / self.size() - self.reach, line, column + i % self.size() - self.reach);
    };
    return select_rank(size() * size(), size() * size() / 2, value_at);
  }
};

/// A pixel stands out from a level if it is above `factor` times that, and by more than the noise there.
struct ZingerLimit {
  float factor;
  float least_square = 0;  // of that noise
  float square_per_level = 0;

  TOMOBATCH_PORTABLE bool is_passed(float value, float level) const {
    const float excess = at_least(value - level, 0.0F);
    return value > factor * level && excess * excess >= least_square + square_per_level * level;
  }
};

/// Copies the source from a slice on, with the median of its neighbours for a pixel that stands out from that.
struct ReplaceZingers {
  Neighbours frames;
  Index first_slice;
  ZingerLimit limit;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const Index slice = first_slice + at.slice;
    const float value = frames.at(slice, at.line, at.column);
    // It must stand out from most of them, which few do.
    int spare = frames.size() * frames.size() / 2;
    for (int row = -frames.reach; row <= frames.reach; ++row) {
      for (int column = -frames.reach; column <= frames.reach; ++column)
        spare -= limit.is_passed(value, frames.at(slice + row, at.line, at.column + column)) ? 0 : 1;
      if (spare < 0) return value;
    }
    const float median = frames.median(slice, at.line, at.column);
    return std::isnan(median) ? value : median;
  }
};

/// Of every `step`-th line of one slice: the pixels as a first slice, and their neighbours' medians as a second.
struct SampleMedians {
  Neighbours frames;
  Index slice;
  int step;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    return at.slice == 0 ? frames.at(slice, at.line * step, at.column)
                         : frames.median(slice, at.line * step, at.column);
  }
};

/// Counts the values of one slice of transmissions that lie far above all eight around them, or with a `sign` of -1
/// below, where those are alike. A voxel stands for a run of columns in one of the inner lines.
struct CountSpikes {
  static constexpr int kRun = 64;

  SlabView source;
  float sign;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    constexpr float kLeastExcess = 0.1F;
    const int columns = static_cast<int>(source.extent.columns);
    const float* line = source.values + Index{at.line + 1} * columns;
    float count = 0;
    for (int column = 1 + at.column * kRun; column < at_most(1 + (at.column + 1) * kRun, columns - 1); ++column) {
      if (!(sign * (line[column] - line[column - 1]) > kLeastExcess)) continue;
      float low = INFINITY;
      float high = -INFINITY;
      for (int i = 0; i < 9; ++i) {
        const float other = line[column + (i == 4 ? -1 : (i / 3 - 1) * columns + i % 3 - 1)];
        low = at_most(low, other), high = at_least(high, other);
      }
      const float excess = sign > 0 ? line[column] - high : low - line[column];
      count += low > 0 && excess > at_least(at_least(kLeastExcess, 0.2F * high), 4 * (high - low)) ? 1 : 0;
    }
    return count;
  }
};

/// Takes each pixel of a frame from another place in it, bilinearly, with its edges repeated. Values that are not
/// finite are left out, and where they would have made up half, the pixel is NaN.
struct TurnFrames {
  SlabView source;
  Index source_row;  // of its first slice, in the frame
  Index target_row;
  double pivot_column;
  double pivot_row;
  // How far the place moves for each column and row from the pivot:
  double stretch;
  double columns_per_row;
  double rows_per_column;

  struct Place {
    double column;
    double row;
  };
  /// That a pixel of the frame takes from.
  TOMOBATCH_PORTABLE Place place_of(int column, Index row) const {
    const auto own_row = static_cast<double>(row);
    const double x = column - pivot_column;
    const double y = own_row - pivot_row;
    return {column + stretch * x + columns_per_row * y, own_row + stretch * y + rows_per_column * x};
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const auto [column, row] = place_of(at.column, target_row + at.slice);
    const auto across = static_cast<float>(column - std::floor(column));
    const auto up = static_cast<float>(row - std::floor(row));
    const auto first_column = static_cast<int>(std::floor(column));
    const Index first_slice = static_cast<Index>(std::floor(row)) - source_row;
    float sum = 0;
    float kept = 0;
    for (int i = 0; i < 4; ++i) {
      const float value = Neighbours{source, 0}.at(first_slice + i / 2, at.line, first_column + i % 2);
      const float weight = (i % 2 == 0 ? 1 - across : across) * (i / 2 == 0 ? 1 - up : up);
      sum += is_finite(value) ? weight * value : 0;
      kept += is_finite(value) ? weight : 0;
    }
    return kept > 0.5F ? sum / kept : NAN;
  }
};

/// Sums of lines, of every `step`-th slice. Each line of the slab has `count` shares, or so many for each column.
struct BlendLines {
  struct Share {
    int line;
    float weight;
  };

  SlabView source;
  Index step;
  const Share* shares;  // [line of the slab][term], or with [column] after that
  int count;
  bool differs_by_column;

  TOMOBATCH_PORTABLE int terms() const { return count; }
  TOMOBATCH_PORTABLE float term(const Voxel& at, int term) const {
    const Index columns = source.extent.columns;
    const Index place = at.line * count + term;
    const Share share = shares[differs_by_column ? place * columns + at.column : place];
    return share.weight *
           load_constant(source.values + at.slice * step * source.extent.cells() + share.line * columns + at.column);
  }
};

/// Filters across the slices of `source`, whose first and last are repeated. Each column has even taps of its own.
struct FilterSlices {
  static constexpr int kRun = 32;  // columns whose taps reach equally far
  struct Run {
    int first_tap;  // they are stored [distance][column of the run]
    int reach;
  };

  SlabView source;
  Index first_slice;
  const Run* runs;  // for half of the columns, and again for the other half
  const float* taps;

  TOMOBATCH_PORTABLE Run run_of(int column) const {
    const int half = static_cast<int>(source.extent.columns) / 2;
    return runs[(column < half ? column : column - half) / kRun];
  }
  TOMOBATCH_PORTABLE const float* slice_near(Index slice, int distance) const {
    return source.values + at_most(at_least<Index>(first_slice + slice + distance, 0), source.extent.slices - 1) *
                               source.extent.cells();
  }
  /// The tap at no distance is stored halved. The far ones come first, being the smallest.
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const Run run = run_of(at.column);
    const float* own = taps + run.first_tap + at.column % kRun;
    float sum = 0;
    for (int distance = run.reach; distance >= 0; --distance) {
      sum += load_constant(own + distance * kRun) * (load_constant(slice_near(at.slice, -distance) + at.cell) +
                                                     load_constant(slice_near(at.slice, distance) + at.cell));
    }
    return sum;
  }
};

}  // namespace tomobatch::ops
