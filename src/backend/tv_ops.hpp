#pragma once

#include "backend/voxel_ops.hpp"

// The steps of solvers/tv.hpp between its projections. D takes a volume to the differences from each voxel to the
// next along x, y and z, and the *dual* is a vector of length at most 1 for each voxel.

namespace tomobatch::ops {

/// An operation that reads a voxel's neighbours and writes further arrays. `line` works out all that a line's voxels
/// share, and its `step<kIsPlain>` gives a voxel its value. Plain voxels, whose loop needs no branch, are those between
/// the ends of a line that `is_plain`.
template <class Op>
concept Stencil = requires(Op op) {
  op.line(0, 0).is_plain();
};

/// From `from`, this share of the way to `to`.
TOMOBATCH_PORTABLE float towards(float from, float to, float share) { return fused(share, to - from, from); }

/// How far the mean follows the leader in one iteration.
struct FollowShare {
  float falling;
  Field least;  // one value a slice

  TOMOBATCH_PORTABLE float of(Index slice) const { return at_least(falling, least.at(slice, 0)); }
};

struct Towards {
  Field from;
  Field to;
  FollowShare share;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    return towards(from.at(at.slice, at.cell), to.at(at.slice, at.cell), share.of(at.slice));
  }
};

struct AxisFactors {
  float x;
  float y;
  float z;

  TOMOBATCH_PORTABLE AxisFactors times(float scale) const { return {scale * x, scale * y, scale * z}; }
};

/// Adds share times factors times D `volume` to the dual, and shortens that to length 1. The slab is the dual's x.
struct RaiseDual {
  SlabView volume;
  const float* next_slice;  // after the volume's last
  float* dual_y;
  float* dual_z;  // null if slices are not coupled
  AxisFactors factors;
  FollowShare share;
  int first_slice;
  int depth;  // slices are coupled in runs of this many

  struct Line {
    const float* here;
    const float* next_line;
    const float* next_slice;
    float* dual_y;
    float* dual_z;
    AxisFactors factors;
    int columns;

    static bool is_plain() { return true; }

    template <bool kIsPlain>
    TOMOBATCH_PORTABLE float step(int column, float dual_x) const {
      const float value = load_constant(here + column);
      const int next = kIsPlain || column + 1 < columns ? column + 1 : column;
      const float x = dual_x + factors.x * (load_constant(here + next) - value);
      const float y = dual_y[column] + factors.y * (load_constant(next_line + column) - value);
      const float z = dual_z != nullptr ? dual_z[column] + factors.z * (load_constant(next_slice + column) - value) : 0;
      const float shrink = 1 / std::sqrt(at_least(x * x + y * y + z * z, 1.0F));
      dual_y[column] = shrink * y;
      if (dual_z != nullptr) dual_z[column] = shrink * z;
      return shrink * x;
    }
  };

  /// At a far face a voxel is its own neighbour.
  TOMOBATCH_PORTABLE Line line(int slice, int line) const {
    const Extent& extent = volume.extent;
    const Index in_slice = line * extent.columns;
    const Index start = slice * extent.cells() + in_slice;
    const float* here = volume.values + start;
    return {here,
            line + 1 < extent.lines ? here + extent.columns : here,
            (first_slice + slice + 1) % depth == 0 ? here
            : slice + 1 < extent.slices            ? here + extent.cells()
                                                   : next_slice + in_slice,
            dual_y + start,
            dual_z != nullptr ? dual_z + start : nullptr,
            factors.times(share.of(slice)),
            static_cast<int>(extent.columns)};
  }
};

/// The slab holds the point `share` of the way from `mean` to `leader`, after a step against the misfit's gradient.
/// The leader takes that step and one of factors times -D' dual, both over `share`, and the mean follows it by `share`.
/// The slab becomes the point as far beyond the new leader as the old one lies behind.
struct LowerVolume {
  SlabView leader;
  float* mean;
  const float* dual_x;
  const float* dual_y;
  const float* dual_z;
  const float* earlier_dual_z;  // of the slice before the first; null if there is none
  AxisFactors factors;
  FollowShare share;
  Field mask;  // a voxel that it drops stays as it is
  Field min;
  Field max;

  struct Line {
    float* leader;
    float* mean;
    const float* dual_x;
    const float* dual_y;
    const float* earlier_dual_y;
    const float* dual_z;
    const float* earlier_dual_z;
    AxisFactors factors;
    AxisFactors earlier_factors;  // zero where there is no such neighbour
    float share;
    float inverse_share;
    Field mask;
    Field min;
    Field max;

    bool is_plain() const { return mask.values == nullptr && min.values == nullptr && max.values == nullptr; }

    template <bool kIsPlain>
    TOMOBATCH_PORTABLE float step(int column, float stepped) const {
      const float earlier_x = kIsPlain || column > 0 ? load_constant(dual_x + column - 1) : 0;
      const float pull =
          factors.x * (load_constant(dual_x + column) - earlier_x) +
          (factors.y * load_constant(dual_y + column) - earlier_factors.y * load_constant(earlier_dual_y + column)) +
          (factors.z * load_constant(dual_z + column) - earlier_factors.z * load_constant(earlier_dual_z + column));
      const float low = kIsPlain ? min.constant : min.at(0, column);
      const float high = kIsPlain ? max.constant : max.at(0, column);
      const float old = leader[column];
      const float old_mean = mean[column];
      const float moved = old + (stepped - towards(old_mean, old, share) + pull) * inverse_share;
      const float now = kIsPlain || mask.keeps(0, column) ? at_most(at_least(moved, low), high) : old;
      leader[column] = now;
      mean[column] = at_most(at_least(towards(old_mean, now, share), low), high);
      return now + (now - old);
    }
  };

  TOMOBATCH_PORTABLE Line line(int slice, int line) const {
    const Extent& extent = leader.extent;
    const Index in_slice = line * extent.columns;
    const Index start = slice * extent.cells() + in_slice;
    const auto from_here = [&](const Field& field) {
      return Field{field.values != nullptr ? field.values + slice * field.slice_stride + in_slice : nullptr, 0,
                   field.constant};
    };
    // What has no factor may be read anywhere.
    const bool has_z = dual_z != nullptr;
    const bool has_earlier_z = has_z && (slice > 0 || earlier_dual_z != nullptr);
    const float* y = dual_y + start;
    return {leader.values + start,
            mean + start,
            dual_x + start,
            y,
            line > 0 ? y - extent.columns : y,
            has_z ? dual_z + start : y,
            !has_earlier_z ? y
            : slice > 0    ? dual_z + start - extent.cells()
                           : earlier_dual_z + in_slice,
            {factors.x, factors.y, has_z ? factors.z : 0},
            {0, line > 0 ? factors.y : 0, has_earlier_z ? factors.z : 0},
            share.of(slice),
            1 / share.of(slice),
            from_here(mask),
            from_here(min),
            from_here(max)};
  }
};

}  // namespace tomobatch::ops
