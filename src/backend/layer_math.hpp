#pragma once

#include "backend/slab.hpp"
#include "geometry/layers.hpp"

// The formulas of geometry/layers.hpp, for both back ends. A projection and its transpose get their weights from the
// same operations in the same order, and no value depends on which other layers, rows or slices are at hand.
namespace tomobatch::layers {

TOMOBATCH_PORTABLE int floor_of(float value) { return static_cast<int>(std::floor(value)); }

/// A run of views, slices, rows or layers.
struct Span {
  int first;
  int count;

  static Span of(Range range) { return {static_cast<int>(range.first), static_cast<int>(range.count)}; }
  /// Above `low`, and up to `high`.
  TOMOBATCH_PORTABLE static Span inside(float low, float high) {
    return {floor_of(low) + 1, floor_of(high) - floor_of(low)};
  }
  TOMOBATCH_PORTABLE int end() const { return first + count; }
  TOMOBATCH_PORTABLE bool has(int index) const {
    return static_cast<unsigned>(index - first) < static_cast<unsigned>(count);
  }
  TOMOBATCH_PORTABLE Span within(Span other) const {
    const int from = at_least(first, other.first);
    return {from, at_least(at_most(end(), other.end()) - from, 0)};
  }
};

struct Line {
  float start;
  float slope;

  TOMOBATCH_PORTABLE float at(int index) const { return fused(static_cast<float>(index), slope, start); }
  TOMOBATCH_PORTABLE float index_at(float value) const { return (value - start) / slope; }
  TOMOBATCH_PORTABLE Line inverse() const { return {-start / slope, 1 / slope}; }
  /// Has every index of `among` at which a rising line lies from `low` to `high`, and perhaps one more at each end.
  TOMOBATCH_PORTABLE Span between(int low, int high, Span among) const {
    const auto clamped = [&](float index) {
      return floor_of(at_most(at_least(index, static_cast<float>(among.first)), static_cast<float>(among.end())));
    };
    const int first = clamped(index_at(static_cast<float>(low)) - 0.1F);
    return {first, clamped(index_at(static_cast<float>(high)) + 1.1F) - first};
  }
};

/// Catmull and Rom's kernel.
TOMOBATCH_PORTABLE float cubic(float distance) {
  const float outer = at_least(fused(std::abs(distance), -0.5F, 1), 0.0F);
  const float inner = at_least(1 - std::abs(distance), 0.0F);
  return fused(outer * outer, fused(outer, 4, -2), inner * inner * fused(inner, -2, 1));
}

/// The same for the four samples around a position.
struct CubicTaps {
  int first;
  float weights[4];

  TOMOBATCH_PORTABLE explicit CubicTaps(float position) {
#ifdef __CUDA_ARCH__
    // Rounding down at this size leaves the whole part in the low bits, at a quarter of a conversion's cost.
    constexpr float kShift = 0x1.8p23F;
    const float shifted = __fadd_rd(position, kShift);
    const float t = position - (shifted - kShift);
    first = __float_as_int(shifted) - __float_as_int(kShift) - 1;
#else
    const float t = position - std::floor(position);
    first = floor_of(position) - 1;
#endif
    const float u = 1 - t;
    const float bend = -0.5F * t * u;
    weights[0] = bend * u;
    weights[1] = fused(bend, fused(t, 3, -2), u);
    weights[2] = fused(bend, fused(u, 3, -2), t);
    weights[3] = bend * t;
  }

  template <class Sample>
  TOMOBATCH_PORTABLE float sum(Sample sample) const {
    return fused(weights[3], sample(3),
                 fused(weights[2], sample(2), fused(weights[1], sample(1), weights[0] * sample(0))));
  }
};

struct Strip {
  bool along_y;
  Span planes;
  int sides;

  TOMOBATCH_PORTABLE float middle() const { return 0.5F * static_cast<float>(planes.first + planes.end() - 1); }
  /// From one line of sides to the next, wherever they lie in a row.
  TOMOBATCH_PORTABLE int pitch() const { return round_up(sides + 9, 8); }
};

/// The rays of one detector column. Their weight in a voxel is max(0, reach - |offset|), times Gains::of.
struct Column {
  float side;
  float ahead;
  float moment;

  TOMOBATCH_PORTABLE Column(const LayerView& view, float column)
      : side(fused(column, view.side_step, view.side)),
        ahead(fused(column, view.ahead_step, view.ahead)),
        moment(fused(column, view.moment_step, view.moment)) {}

  TOMOBATCH_PORTABLE float reach() const { return at_least(std::abs(side), std::abs(ahead)); }
  TOMOBATCH_PORTABLE float offset(float at_side, float plane) const {
    return fused(at_side, ahead, fused(-plane, side, moment));
  }
  TOMOBATCH_PORTABLE float weight(int at_side, int plane) const {
    return at_least(reach() - std::abs(offset(static_cast<float>(at_side), static_cast<float>(plane))), 0.0F);
  }
};

/// How a voxel's offset changes from column to column.
TOMOBATCH_PORTABLE float offset_step(const LayerView& view, float side, float plane) {
  return fused(side, view.ahead_step, fused(-plane, view.side_step, view.moment_step));
}

TOMOBATCH_PORTABLE float column_at(const LayerView& view, float side, float plane) {
  return -Column(view, 0).offset(side, plane) / offset_step(view, side, plane);
}

TOMOBATCH_PORTABLE float side_at(const LayerView& view, float column, float plane) {
  const Column rays(view, column);
  return -rays.offset(0, plane) / rays.ahead;
}

constexpr float kMargin = 0.01F;  // for the rounding of positions

/// The sides in which a column has weight in one plane.
TOMOBATCH_PORTABLE Span sides_near(const Column& rays, int plane, int sides) {
  const float per_ahead = 1 / rays.ahead;
  const float middle = -rays.offset(0, static_cast<float>(plane)) * per_ahead;
  const float reach = rays.reach() * std::abs(per_ahead) + kMargin;
  return Span::inside(middle - reach, middle + reach).within({0, sides});
}

/// What a voxel takes from one view's columns: the transpose of the fan, or for FDK what lies between two of them.
template <bool kInterpolates>
class Shadow {
 public:
  TOMOBATCH_PORTABLE Shadow(const LayerView& view, int side, int plane)
      : view_(view),
        side_(side),
        plane_(plane),
        middle_(column_at(view, static_cast<float>(side), static_cast<float>(plane))),
        step_(offset_step(view, static_cast<float>(side), static_cast<float>(plane))) {}

  TOMOBATCH_PORTABLE Span columns(int count) const {
    const float turn = at_least(std::abs(view_.side_step), std::abs(view_.ahead_step));
    const float reach = kInterpolates ? 1 : Column(view_, middle_).reach() / (std::abs(step_) - turn) + kMargin;
    return Span::inside(middle_ - reach, middle_ + reach).within({0, count});
  }

  TOMOBATCH_PORTABLE float weight(int column) const {
    if (!kInterpolates) return Column(view_, static_cast<float>(column)).weight(side_, plane_);
    return view_.fdk_weight / (step_ * step_) * (1 - std::abs(middle_ - static_cast<float>(column)));
  }

 private:
  const LayerView& view_;
  int side_;
  int plane_;
  float middle_;
  float step_;
};

/// The layers of one strip. Layer k meets slice k in the strip's middle.
struct Layers {
  Strip strip;
  float source_height;

  /// In a plane, by layer.
  TOMOBATCH_PORTABLE Line heights(const ViewGroup& group, int plane) const {
    const float spacing = (static_cast<float>(plane) - group.source_plane) / (strip.middle() - group.source_plane);
    return {fused(-spacing, source_height, source_height), spacing};
  }

  /// Where a column's rays lie among the layers, by row.
  TOMOBATCH_PORTABLE Line of_rows(const LayerView& view, int column) const {
    const float way = (strip.middle() - view.source_plane) / Column(view, static_cast<float>(column)).ahead;
    return {fused(way, view.up, source_height), way * view.up_step};
  }
};

/// The layers that a voxel takes from in a back projection.
class VoxelTaps {
 public:
  static constexpr int kCount = 5;

  TOMOBATCH_PORTABLE VoxelTaps(Line heights, int slice, bool interpolates)
      : distances_(interpolates ? Line{-heights.index_at(static_cast<float>(slice)), 1} : heights),
        origin_(interpolates ? 0 : static_cast<float>(slice)) {}

  TOMOBATCH_PORTABLE int first() const { return floor_of(distances_.index_at(origin_ - 2)) + 1; }
  TOMOBATCH_PORTABLE float weight(int layer) const { return cubic(distances_.at(layer) - origin_); }

 private:
  Line distances_;
  float origin_;
};

/// What a layer takes from a column's rows in FDK. `places` are rows by layer, and `value(row)` is asked only for those
/// among `rows`.
template <class Value>
TOMOBATCH_PORTABLE float interpolated_rows(Line places, int layer, Span rows, Value value) {
  const CubicTaps taps(places.at(layer));
  return taps.sum([&](int tap) { return rows.has(taps.first + tap) ? value(taps.first + tap) : 0; });
}

/// What all of a ray's weights have in common.
struct Gains {
  const LayerView* views;
  float x_size;  // of a voxel
  float y_size;
  float z_size;
  int views_along_y;
  bool interpolates;

  TOMOBATCH_PORTABLE float of(int view, int column, int row) const {
    const LayerView& own = views[view];
    const Column rays(own, static_cast<float>(column));
    // In units of x_size, so that the squares fit a float.
    const float y = (view < views_along_y ? rays.ahead : rays.side) * (y_size / x_size);
    const float x = view < views_along_y ? rays.side : rays.ahead;
    const float z = Line{own.up, own.up_step}.at(row) * (z_size / x_size);
    const float length = std::sqrt(fused(x, x, fused(y, y, z * z))) * x_size;
    return interpolates ? length : length / (rays.reach() * rays.reach());
  }
};

}  // namespace tomobatch::layers
