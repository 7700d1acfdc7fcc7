#pragma once

#include "backend/correction_ops.hpp"
#include "backend/fbp_ops.hpp"
#include "backend/layer_math.hpp"

// The transposes of the steps that interpolate, for gradients. Each value gathers from all that took a share of it.

namespace tomobatch::ops {

/// The whole numbers from `low` to `high` that are below `count`.
template <class Real>
TOMOBATCH_PORTABLE layers::Span whole_numbers(Real low, Real high, Index count) {
  const auto inside = [&](Real place) { return at_most(at_least(place, Real{0}), static_cast<Real>(count)); };
  const auto first = static_cast<int>(std::ceil(inside(low)));
  return {first, at_least(static_cast<int>(inside(high + 1)) - first, 0)};
}

/// Of TurnFrames, on whole frames of finite values.
struct SpreadTurnedFrames {
  TurnFrames turn;  // whose source is what it has made

  TOMOBATCH_PORTABLE static float share(double place, Index own, Index count) {
    const double inside = at_most(at_least(place, 0.0), static_cast<double>(count - 1));
    return static_cast<float>(at_least(1 - std::abs(inside - static_cast<double>(own)), 0.0));
  }

  /// The places that take from a pixel, counted from the pivot. One at an edge also stands for all beyond it.
  TOMOBATCH_PORTABLE static Interval<double> served(Index own, Index count, double pivot, double beyond) {
    const double place = static_cast<double>(own) - pivot;
    return {place - (own == 0 ? beyond : 1), place + (own == count - 1 ? beyond : 1)};
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const Extent all = turn.source.extent;
    const double width = static_cast<double>(all.columns) + std::abs(turn.pivot_column);
    const double height = static_cast<double>(all.slices) + std::abs(turn.pivot_row);
    const Interval<double> xs = served(at.column, all.columns, turn.pivot_column,
                                       1 - turn.stretch * width + std::abs(turn.columns_per_row) * height);
    const Interval<double> ys = served(at.slice, all.slices, turn.pivot_row,
                                       1 - turn.stretch * height + std::abs(turn.rows_per_column) * width);
    // The turn back has the same terms, with the other sign across.
    const auto turned_back = [&](Interval<double> own, Interval<double> other, double across, double pivot,
                                 Index count) {
      return whole_numbers(pivot + (1 + turn.stretch) * own.low - at_least(across * other.low, across * other.high),
                           pivot + (1 + turn.stretch) * own.high - at_most(across * other.low, across * other.high),
                           count);
    };
    const layers::Span columns = turned_back(xs, ys, turn.columns_per_row, turn.pivot_column, all.columns);
    const layers::Span rows = turned_back(ys, xs, turn.rows_per_column, turn.pivot_row, all.slices);
    float sum = 0;
    for (int row = rows.first; row < rows.end(); ++row) {
      for (int column = columns.first; column < columns.end(); ++column) {
        const TurnFrames::Place place = turn.place_of(column, row);
        sum += share(place.column, at.column, all.columns) * share(place.row, at.slice, all.slices) *
               Neighbours{turn.source, 0}.at(row, at.line, column);
      }
    }
    return sum;
  }
};

/// Of WeighLines, on all lines of a scan without gaps.
struct FoldLines {
  SlabView continued;
  ScanLines places;
  const float* weights;
  int pad;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const int columns = static_cast<int>(continued.extent.columns) - 2 * pad;
    const float* own =
        continued.values + (at.slice * continued.extent.lines + at.line) * continued.extent.columns + pad + at.column;
    float sum = *own;
    for (int out = 1; out <= pad && at.column == 0; ++out) sum += own[-out] * WeighLines::fading(out, pad);
    for (int out = 1; out <= pad && at.column == columns - 1; ++out) sum += own[out] * WeighLines::fading(out, pad);
    return sum * load_constant(weights + at.cell) * places.cosine(at, at.column);
  }
};

/// Of FBP's back projection in a plane. Slices share their weights, so they lie innermost: the grid is [y][x][slice],
/// and the slab [view][column][slice]. Both must be whole allocations, for their alignment.
struct SpreadToColumns {
  SlabView grid;
  int first_y;
  const View* views;  // as for Weighing::interpolated

  /// Calls `take(slices of a voxel, weight)`.
  template <class Take>
  TOMOBATCH_PORTABLE void for_each_voxel(Index view, int column, Take take) const {
    const BasicView<float> rays = views[view].from(0, first_y, column).rounded();
    const bool by_rows = rays.crosses_rows(0);
    const RayPath one = rays.path(-1, by_rows);
    const RayPath other = rays.path(1, by_rows);
    const Extent size = grid.extent;
    for (int line = 0; line < (by_rows ? size.slices : size.lines); ++line) {
      const float a = fused(static_cast<float>(line), one.slope, one.start);
      const float b = fused(static_cast<float>(line), other.slope, other.start);
      const layers::Span between = whole_numbers(at_most(a, b), at_least(a, b), by_rows ? size.lines : size.slices);
      for (int place = between.first; place < between.end(); ++place) {
        const int x = by_rows ? place : line;
        const int y = by_rows ? line : place;
        const float per_step = 1 / rays.step(static_cast<float>(x), static_cast<float>(y));
        const float distance = std::abs(rays.offset(static_cast<float>(x), static_cast<float>(y)) * per_step);
        take(grid.values + (y * size.lines + x) * size.columns, at_least(1 - distance, 0.0F) * per_step * per_step);
      }
    }
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    float sum = 0;
    for_each_voxel(at.slice, at.line, [&](const float* slices, float weight) { sum += weight * slices[at.column]; });
    return sum;
  }
};

/// Of the shear in FDK's layers. The slab is [plane][side][layer].
struct SpreadToLayers {
  SlabView volume;
  layers::Layers layers;
  ViewGroup group;
  int first_layer;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const int plane = layers.strip.planes.first + static_cast<int>(at.slice);
    const int layer = first_layer + at.column;
    const layers::Line heights = layers.heights(group, plane);
    const Extent size = volume.extent;
    const Index cell = layers.strip.along_y ? plane * size.columns + at.line : at.line * size.columns + plane;
    const layers::Span slices = whole_numbers(heights.at(layer - 2), heights.at(layer + 2), size.slices);
    float sum = 0;
    for (int slice = slices.first; slice < slices.end(); ++slice)
      sum += layers::VoxelTaps(heights, slice, true).weight(layer) * volume.values[slice * size.cells() + cell];
    return sum;
  }
};

/// Of the rows in FDK's layers: it adds [view][column][layer] to the slab's [view][row][column].
struct SpreadToRows {
  SlabView sums;
  layers::Layers layers;
  const LayerView* views;
  int first_layer;

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float sum) const {
    const layers::Line of_rows = layers.of_rows(views[at.slice], at.column);
    const layers::Line places = of_rows.inverse();
    const auto first = static_cast<float>(first_layer);
    const layers::Span near =
        whole_numbers(of_rows.at(at.line - 2) - first, of_rows.at(at.line + 2) - first, sums.extent.columns);
    const float* own = sums.values + (at.slice * sums.extent.lines + at.column) * sums.extent.columns;
    for (int layer = near.first; layer < near.end(); ++layer)
      sum += layers::cubic(places.at(first_layer + layer) - static_cast<float>(at.line)) * own[layer];
    return sum;
  }
};

/// Of FDK's plain back projection, on any orbit. The slab is a whole scan.
struct SpreadToPixels {
  SlabView volume;
  const ConeView* views;
  Vector3 voxel;

  TOMOBATCH_PORTABLE static double along(const Vector3& vector, int axis) {
    return axis == 0 ? vector.x : axis == 1 ? vector.y : vector.z;
  }

  TOMOBATCH_PORTABLE float weight(const ConeView& view, const Voxel& pixel, const int (&place)[3]) const {
    const Extent size = volume.extent;
    const auto apply = [&](const float(&row)[4]) {
      const auto centred = [&](int axis, Index count) {
        return 0.5F * static_cast<float>(2 * place[axis] + 1 - count);
      };
      return row[0] * centred(0, size.columns) + row[1] * centred(1, size.lines) + row[2] * centred(2, size.slices) +
             row[3];
    };
    const float magnification = 1 / apply(view.to_depth);
    const auto share = [&](const float(&row)[4], Index own) {
      return at_least(1 - std::abs(apply(row) * magnification - static_cast<float>(own)), 0.0F);
    };
    return magnification * magnification * share(view.to_column, pixel.column) * share(view.to_row, pixel.slice);
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const ConeView& view = views[at.line];
    const auto row = static_cast<double>(at.slice);
    const Vector3 ray = view.ray(at.column, row);
    const double longest = at_least(at_least(std::abs(ray.x), std::abs(ray.y)), std::abs(ray.z));
    const int main = std::abs(ray.x) == longest ? 0 : std::abs(ray.y) == longest ? 1 : 2;
    const int axes[2] = {(main + 1) % 3, (main + 2) % 3};
    const Index counts[3] = {volume.extent.columns, volume.extent.lines, volume.extent.slices};
    // The pixel reaches as far as the rays to its four diagonal neighbours.
    Interval<double> slopes[2] = {{INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
    for (int corner = 0; corner < 8; ++corner) {
      const Vector3 edge = view.ray(at.column + ((corner & 1) != 0 ? 1 : -1), row + ((corner & 2) != 0 ? 1 : -1));
      const double slope = along(edge, axes[corner / 4]) / along(edge, main);
      slopes[corner / 4] = {at_most(slopes[corner / 4].low, slope), at_least(slopes[corner / 4].high, slope)};
    }
    float sum = 0;
    int place[3];
    for (place[main] = 0; place[main] < counts[main]; ++place[main]) {
      const double way = place[main] - along(view.source, main);
      const auto reached = [&](int i) {
        const double one = along(view.source, axes[i]) + way * slopes[i].low;
        const double other = along(view.source, axes[i]) + way * slopes[i].high;
        return whole_numbers(at_most(one, other), at_least(one, other), counts[axes[i]]);
      };
      const layers::Span inner = reached(0);
      const layers::Span outer = reached(1);
      for (place[axes[1]] = outer.first; place[axes[1]] < outer.end(); ++place[axes[1]]) {
        for (place[axes[0]] = inner.first; place[axes[0]] < inner.end(); ++place[axes[0]])
          sum += weight(view, at, place) * volume.values[(place[2] * counts[1] + place[1]) * counts[0] + place[0]];
      }
    }
    return sum * view.volume_per_area * static_cast<float>(ray.times(voxel).length() / view.distance);
  }
};

}  // namespace tomobatch::ops
