#pragma once

#include "backend/voxel_ops.hpp"
#include "geometry/taps.hpp"

// Operations on neighbourhoods of voxels.

namespace tomobatch::ops {

/// Averages blocks of `source`, which lie side by side from its first voxel on.
struct BlockMean {
  SlabView source;
  int columns;
  int lines;
  int slices;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    double sum = 0;
    for (Index slice = at.slice * slices; slice < (at.slice + 1) * slices; ++slice) {
      for (int line = at.line * lines; line < (at.line + 1) * lines; ++line) {
        const float* values = source.values + (slice * source.extent.lines + line) * source.extent.columns;
        for (int column = at.column * columns; column < (at.column + 1) * columns; ++column) sum += values[column];
      }
    }
    return static_cast<float>(sum / (static_cast<double>(columns) * lines * slices));
  }
};

/// Blends the voxels of `source` that the taps of each column, line and slice name.
struct Interpolate {
  SlabView source;
  const Taps* columns;
  const Taps* lines;
  const Taps* slices;

  /// A constant stays exact. A neighbour without a share is no tap, so its NaN does not spread.
  TOMOBATCH_PORTABLE static float blend(float first, float second, float share) {
    const float blended = fused(share, second, (1 - share) * first);
    return first == second ? first : blended;
  }

  /// The four lines of the source around one of the output.
  struct Around {
    const float* near_first;
    const float* near_second;
    const float* far_first;
    const float* far_second;
    float line_share;
    float slice_share;

    TOMOBATCH_PORTABLE float at(int column) const {
      return blend(blend(load_constant(near_first + column), load_constant(near_second + column), line_share),
                   blend(load_constant(far_first + column), load_constant(far_second + column), line_share),
                   slice_share);
    }
  };
  TOMOBATCH_PORTABLE const float* line_at(Index slice, int line) const {
    return source.values + (slice * source.extent.lines + line) * source.extent.columns;
  }
  TOMOBATCH_PORTABLE Around around(const Taps& y, const Taps& z) const {
    return {line_at(z.first, y.first),
            line_at(z.first, y.second),
            line_at(z.second, y.first),
            line_at(z.second, y.second),
            y.share,
            z.share};
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const Taps x = columns[at.column];
    const Around four = around(lines[at.line], slices[at.slice]);
    return blend(four.at(x.first), four.at(x.second), x.share);
  }
};

/// Five slices, for a, b, a a, b b and a b, each summed over `depth` slices. The values are taken from `middle` and
/// scaled to about 1, so that float32 leaves a variance enough digits.
struct Moments {
  Field a;
  Field b;
  int depth;
  float middle;
  float scale;

  TOMOBATCH_PORTABLE int terms() const { return depth; }
  TOMOBATCH_PORTABLE float term(const Voxel& at, int slice) const {
    const Index cell = at.cell;
    const float one = (a.values[slice * a.slice_stride + cell] - middle) * scale;
    const float other = (b.values[slice * b.slice_stride + cell] - middle) * scale;
    return (at.slice % 2 == 0 ? one : other) * (at.slice < 2 ? 1 : at.slice == 2 ? one : other);
  }
};

/// Sums `count` values of `source`, `stride` apart, from the voxel's own place on.
struct SumAlong {
  SlabView source;
  Index stride;
  int count;

  TOMOBATCH_PORTABLE int terms() const { return count; }
  TOMOBATCH_PORTABLE float term(const Voxel& at, int step) const {
    return source
        .values[(at.slice * source.extent.lines + at.line) * source.extent.columns + at.column + step * stride];
  }
};

/// The structural similarity of Wang and others (2004), from Moments that are summed over windows of `count` voxels
/// and scaled to a data range of 1.
struct Similarity {
  Field sums;
  float count;
  float middle;  // as scaled

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    constexpr float kMeanFloor = 0.01F * 0.01F;
    constexpr float kVarianceFloor = 0.03F * 0.03F;
    const auto mean = [&](Index moment) { return sums.at(moment, at.cell) / count; };
    const float unbias = count / (count - 1);
    const float variances = unbias * (mean(2) - mean(0) * mean(0) + mean(3) - mean(1) * mean(1));
    const float covariance = unbias * (mean(4) - mean(0) * mean(1));
    const float a = mean(0) + middle;
    const float b = mean(1) + middle;
    return (2 * a * b + kMeanFloor) * (2 * covariance + kVarianceFloor) /
           ((a * a + b * b + kMeanFloor) * (variances + kVarianceFloor));
  }
};

}  // namespace tomobatch::ops
