#pragma once

#include <cmath>
#include <cstdint>
#include <variant>

#include "backend/slab.hpp"
#include "backend/statistics.hpp"

// Operations that give each voxel of a slab a new value. Each is written once and compiled by both back ends.
// One with a member `flags` also has the voxels counted for which that is true.
namespace tomobatch::ops {

struct Voxel {
  Index slice;
  int line;
  int column;
  Index cell;  // within the slice
};

/// How far apart neighbours lie in a source array, in elements.
struct Strides {
  Index column;
  Index line;
  Index slice;

  TOMOBATCH_PORTABLE Index offset(const Voxel& at) const {
    return at.slice * slice + at.line * line + at.column * column;
  }
};

/// Converts stored values of any axis order and byte order.
template <class T>
struct Decode {
  const T* source;
  Strides strides;
  bool swap_bytes = false;
  double slope = 1;
  double intercept = 0;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    T stored = source[strides.offset(at)];
    if (swap_bytes) {
      const auto* from = reinterpret_cast<const unsigned char*>(source + strides.offset(at));
      auto* to = reinterpret_cast<unsigned char*>(&stored);
      for (unsigned i = 0; i < sizeof(T); ++i) to[i] = from[sizeof(T) - 1 - i];
    }
    if (slope == 1 && intercept == 0) return static_cast<float>(stored);
    return static_cast<float>(static_cast<double>(stored) * slope + intercept);
  }
};

struct Assign {
  Field source;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const { return source.at(at.slice, at.cell); }
};

/// Gives `fallback` to voxels that the mask drops or that are not finite, and counts the kept ones among the latter.
struct KeepFinite {
  Field mask;
  float fallback;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return mask.keeps(at.slice, at.cell) && is_finite(value) ? value : fallback;
  }
  TOMOBATCH_PORTABLE bool flags(const Voxel& at, float value) const {
    return mask.keeps(at.slice, at.cell) && !is_finite(value);
  }
};

/// Takes the source's value unless that is NaN.
struct Overlay {
  Field source;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const float over = source.at(at.slice, at.cell);
    return std::isnan(over) ? value : over;
  }
};

/// Nesterov's step: goes on past the value, away from `previous`, which then takes the value.
struct Extrapolate {
  float* previous;
  Index cells;
  const float* shares;  // of the last step, for each slice
  Field min;
  Field max;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    float& last = previous[at.slice * cells + at.cell];
    const float ahead = value + shares[at.slice] * (value - last);
    last = value;
    return at_most(at_least(ahead, min.at(at.slice, at.cell)), max.at(at.slice, at.cell));
  }
};

/// numerator / value, or 0 where the value is below `least` or the mask drops it.
struct Invert {
  float numerator;
  float least;
  Field mask;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return mask.keeps(at.slice, at.cell) && value >= least ? numerator / value : 0;
  }
};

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

/// Averages each `factor` neighbouring columns of `source`.
struct MergeColumns {
  Field source;
  int factor;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    float sum = 0;
    for (int i = 0; i < factor; ++i) sum += source.at(at.slice, at.cell * factor + i);
    return sum / static_cast<float>(factor);
  }
};

/// The transpose of MergeColumns. Gives zero where `measured` is not finite.
struct SplitColumns {
  Field source;
  Field measured;
  int factor;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const Index cell = at.cell / factor;
    return is_finite(measured.at(at.slice, cell)) ? source.at(at.slice, cell) / static_cast<float>(factor) : 0;
  }
};

/// minuend - value.
struct SubtractFrom {
  Field minuend;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return minuend.at(at.slice, at.cell) - value;
  }
};

struct Multiply {
  Field factor;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return factor.at(at.slice, at.cell) * value;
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

/// Interpolates between levels that stand at the centres of bins. NaN stays NaN.
struct MapLevels {
  const Binning* binnings;
  const float* levels;  // for each binning: its `bins` levels, with the first and the last doubled
  Index per_slice;      // 1 if each slice has its own binning, else 0

  TOMOBATCH_PORTABLE const Binning& binning_of(Index slice) const { return binnings[slice * per_slice]; }
  /// A value whose nearest edge is e lies between levels e and e + 1.
  TOMOBATCH_PORTABLE const float* levels_of(Index slice) const {
    return levels + slice * per_slice * (binnings->bins + 2);
  }
  TOMOBATCH_PORTABLE static float share_of(const Binning::Place& place, float value) {
    const auto share = static_cast<float>(place.position - place.edge);
    return std::isnan(value) ? value : share;
  }
  TOMOBATCH_PORTABLE static float blend(const float* pair, float share) {
    return pair[0] + share * (pair[1] - pair[0]);
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    const Binning::Place place = binning_of(at.slice).place_of(value);
    return blend(levels_of(at.slice) + place.edge, share_of(place, value));
  }
};

template <class Op>
concept Counting = requires(Op op, Voxel at) {
  op.flags(at, 0.0F);
};

using Any = std::variant<Decode<std::uint8_t>, Decode<std::int8_t>, Decode<std::uint16_t>, Decode<std::int16_t>,
                         Decode<std::uint32_t>, Decode<std::int32_t>, Decode<std::uint64_t>, Decode<std::int64_t>,
                         Decode<float>, Decode<double>, Assign, KeepFinite, Overlay, Extrapolate, Invert, MeanOfLines,
                         MergeColumns, SplitColumns, SubtractFrom, Multiply, Normalize, MinusLog, MapLevels>;

}  // namespace tomobatch::ops
