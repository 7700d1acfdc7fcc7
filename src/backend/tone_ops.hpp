#pragma once

#include "backend/statistics.hpp"
#include "backend/tiling.hpp"
#include "backend/voxel_ops.hpp"

// Maps of values: windows, and the equalization family.

namespace tomobatch::ops {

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

/// (value - origin) gain + level, clamped. NaN stays NaN.
struct Stretch {
  double origin = 0;
  double gain = 1;
  double level = 0;
  float least = -INFINITY;
  float most = INFINITY;

  TOMOBATCH_PORTABLE float operator()(const Voxel& /*at*/, float value) const {
    return at_most(at_least(static_cast<float>((value - origin) * gain + level), least), most);
  }
};

/// Straight pieces, each from its start to that of the next. The first and the last have no end. NaN stays NaN.
struct MapPiecewise {
  static constexpr int kKnots = 11;
  struct Line {
    float start;
    float level;
    float slope;
  };
  Line pieces[kKnots - 1];

  /// By recursion, so that the pieces stay in registers and the CPU's loop over voxels is the innermost.
  template <int kLast>
  TOMOBATCH_PORTABLE Line piece_of(float value) const {
    if constexpr (kLast == 0) {
      return {pieces[0].start, pieces[0].level, pieces[0].slope};
    } else {
      const Line lower = piece_of<kLast - 1>(value);
      const float start = pieces[kLast].start;
      const float level = pieces[kLast].level;
      const float slope = pieces[kLast].slope;
      const bool is_own = value >= start;
      return {is_own ? start : lower.start, is_own ? level : lower.level, is_own ? slope : lower.slope};
    }
  }
  TOMOBATCH_PORTABLE float operator()(const Voxel& /*at*/, float value) const {
    const Line piece = piece_of<kKnots - 2>(value);
    return fused(value - piece.start, piece.slope, piece.level);
  }
};

/// Brings values to whole numbers from 0 to 255.
struct ByteScale {
  double low = 0;
  double factor = 1;

  TOMOBATCH_PORTABLE float operator()(float value) const { return to_byte(static_cast<float>((value - low) * factor)); }
};

/// (21 R + 71 G + 7 B) / 100 rounded down, or the byte of a single channel. NaN if any channel is not finite.
struct GreyLevel {
  Field red;
  Field green;
  Field blue;
  ByteScale scale;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const float r = red.at(at.slice, at.cell);
    if (green.values == nullptr) return is_finite(r) ? scale(r) : NAN;
    const float g = green.at(at.slice, at.cell);
    const float b = blue.at(at.slice, at.cell);
    const int grey = static_cast<int>(21 * scale(r) + 71 * scale(g) + 7 * scale(b)) / 100;
    return is_finite(r) && is_finite(g) && is_finite(b) ? static_cast<float>(grey) : NAN;
  }
};

/// NaN stays NaN.
struct LookUpByte {
  const float* table;
  ByteScale scale;

  TOMOBATCH_PORTABLE float operator()(const Voxel& /*at*/, float value) const {
    return std::isnan(value) ? value : load_constant(table + static_cast<int>(scale(value)));
  }
};

/// For a slab with one voxel a tile: clips the tile's histogram as Zuiderveld (1994) does, and writes its map.
struct MakeTileMaps {
  std::uint64_t* counts;  // are used up
  float* maps;
  int bins;
  double clip_limit;
  Index tiles_per_slice;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float old) const {
    const Index first = (at.slice * tiles_per_slice + at.cell) * bins;
    auto* own = reinterpret_cast<std::int64_t*>(counts + first);
    Index total = 0;
    for (int bin = 0; bin < bins; ++bin) total += own[bin];
    if (clip_limit > 0) clip(own, at_least<Index>(1, static_cast<Index>(clip_limit * static_cast<double>(total))));
    Index below = 0;
    for (int bin = 0; bin < bins; ++bin) {
      below += own[bin];
      // A tile with nothing to count leaves values as they are.
      const float share = total > 0 ? static_cast<float>(below) / static_cast<float>(total)
                                    : static_cast<float>(bin + 1) / static_cast<float>(bins);
      maps[first + bin] = at_most(share, 1.0F);
    }
    return old;
  }

  /// What is above the limit goes to all bins alike, and the remainder in even steps to those that have room.
  TOMOBATCH_PORTABLE void clip(std::int64_t* own, Index limit) const {
    Index excess = 0;
    for (int bin = 0; bin < bins; ++bin) excess += at_least<Index>(own[bin] - limit, 0);
    const Index each = excess / bins;
    Index with_room = 0;
    for (int bin = 0; bin < bins; ++bin) {
      const Index clipped = at_most<Index>(own[bin], limit);
      // A bin that the even share brings within another share of the limit is filled up, as in scikit-image.
      own[bin] = clipped + 2 * each >= limit ? limit : clipped + each;
      excess -= own[bin] - clipped;
      with_room += own[bin] < limit ? 1 : 0;
    }
    for (int start = 0; excess > 0 && with_room > 0; start = (start + 1) % bins) {
      const Index step = at_least<Index>(1, with_room / excess);
      for (Index bin = start; bin < bins; bin += step) {
        if (own[bin] == limit) continue;
        --excess;
        with_room -= ++own[bin] == limit ? 1 : 0;
      }
    }
  }
};

/// Blends the maps of the tiles around each voxel of `source`, and then takes `low` to 0 and `low + 1 / gain` to 1.
struct MapByTiles {
  Field source;
  Tiling tiling;
  const float* maps;
  float low = 0;
  float gain = 1;

  TOMOBATCH_PORTABLE static float mix(float a, float b, float share) { return a + share * (b - a); }
  TOMOBATCH_PORTABLE float finish(float value, float mapped) const {
    return std::isnan(value) ? value : at_most(at_least((mapped - low) * gain, 0.0F), 1.0F);
  }
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const float value = source.at(at.slice, at.cell);
    const float* of_bin = maps + tiling.grey_scale(at.slice).bin_of(value);
    const TileAxis::Between x = tiling.x.between(at.column);
    const TileAxis::Between y = tiling.y.between(at.line);
    const TileAxis::Between z = tiling.z.between(static_cast<int>(at.slice) + tiling.first_slice);
    const auto in_row = [&](int row, int layer) {
      return mix(load_constant(of_bin + tiling.first_bin(x.first, row, layer)),
                 load_constant(of_bin + tiling.first_bin(x.second, row, layer)), x.share);
    };
    const auto in_layer = [&](int layer) { return mix(in_row(y.first, layer), in_row(y.second, layer), y.share); };
    return finish(value, mix(in_layer(z.first), in_layer(z.second), z.share));
  }
};

}  // namespace tomobatch::ops
