#pragma once

#include <cmath>
#include <type_traits>

#include "core/portable.hpp"

namespace tomobatch {

/// How one ray crosses the lines (rows or columns) of the grid.
struct RayPath {
  float start;      // position along line 0, in voxels
  float slope;      // its change from line to line
  float sharpness;  // a voxel `e` away along a line weighs 1 - sharpness |e|; 1 when marching along the main axis
  float length;     // of the ray from line to line along its main axis, in voxels
};

template <class Real>
struct Interval {
  Real low;
  Real high;
};

/// How a back projection weighs the rays around a voxel: by the transpose of Joseph's in either beam, or as FBP does in
/// both. That interpolates linearly between two columns, and divides by the square of `step`.
enum class Weighing { parallel, fan, interpolated };

/// All rays of one angle. The ray of detector column d is the line v = 0, where for voxel indices x and y
///   v = (a + d da) x + (b + d db) y + (c + d dc).
/// With m = max(|a + d da|, |b + d db|), Joseph's weight for that ray and voxel is gain(d) max(0, m - |v|) voxel
/// lengths. Parallel beam has da = db = 0.
template <class Real>
struct BasicView {
  Real a, b, c;
  Real da, db, dc;
  Real aspect = 1;  // of a voxel; lengths count in its size along x

  TOMOBATCH_PORTABLE Real normal_x(Real d) const { return a + d * da; }
  TOMOBATCH_PORTABLE Real normal_y(Real d) const { return b + d * db; }
  TOMOBATCH_PORTABLE Real half_width(Real d) const { return at_least(std::abs(normal_x(d)), std::abs(normal_y(d))); }
  TOMOBATCH_PORTABLE Real normal_length(Real d) const {
    return std::sqrt(normal_x(d) * normal_x(d) + normal_y(d) * normal_y(d));
  }
  /// The length of the ray over a step of (-normal_y, normal_x) voxels.
  TOMOBATCH_PORTABLE Real step_length(Real d) const {
    const Real along_y = aspect * normal_x(d);
    return std::sqrt(along_y * along_y + normal_y(d) * normal_y(d));
  }
  TOMOBATCH_PORTABLE Real gain(Real d) const { return step_length(d) / (half_width(d) * half_width(d)); }

  /// v at a voxel for column 0, and its change per column (always negative).
  TOMOBATCH_PORTABLE Real offset(Real x, Real y) const { return a * x + b * y + c; }
  TOMOBATCH_PORTABLE Real step(Real x, Real y) const { return da * x + db * y + dc; }
  TOMOBATCH_PORTABLE Real column_of(Real x, Real y) const { return -offset(x, y) / step(x, y); }

  /// True if the ray meets every row of the grid in at most two voxels; else it does so with every column.
  TOMOBATCH_PORTABLE bool crosses_rows(Real d) const { return std::abs(normal_x(d)) >= std::abs(normal_y(d)); }

  TOMOBATCH_PORTABLE RayPath path(Real d, bool by_rows) const {
    const Real along = by_rows ? normal_x(d) : normal_y(d);
    const Real across = by_rows ? normal_y(d) : normal_x(d);
    return {static_cast<float>(-(c + d * dc) / along), static_cast<float>(-across / along),
            static_cast<float>(std::abs(along) / half_width(d)), static_cast<float>(step_length(d) / half_width(d))};
  }

  /// The open interval of columns whose rays touch the voxels from (x0, y0) to (x1, y1).
  template <Weighing kWeighing>
  TOMOBATCH_PORTABLE Interval<Real> shadow(Real x0, Real y0, Real x1, Real y1) const {
    if constexpr (kWeighing == Weighing::interpolated) {
      Interval<Real> hull{column_of(x0, y0), column_of(x0, y0)};
      for (int corner = 1; corner < 4; ++corner) {
        const Real d = column_of((corner & 1) != 0 ? x1 : x0, (corner & 2) != 0 ? y1 : y0);
        hull = {at_most(hull.low, d), at_least(hull.high, d)};
      }
      return {hull.low - 1, hull.high + 1};
    } else if constexpr (kWeighing == Weighing::fan) {
      // A ray has weight in a voxel if it passes between two opposite neighbours' centres.
      Interval<Real> hull{column_of(x0, y0), column_of(x0, y0)};
      for (int corner = 0; corner < 8; ++corner) {
        const Real out_x = (corner & 4) != 0 ? 1 : 0;
        const Real out_y = 1 - out_x;
        const Real d =
            column_of((corner & 1) != 0 ? x1 + out_x : x0 - out_x, (corner & 2) != 0 ? y1 + out_y : y0 - out_y);
        hull = {at_most(hull.low, d), at_least(hull.high, d)};
      }
      return hull;
    } else {
      const Real middle = offset((x0 + x1) / 2, (y0 + y1) / 2);
      const Real reach = (std::abs(a) * (x1 - x0) + std::abs(b) * (y1 - y0)) / 2 + half_width(0);
      const Real columns_per_voxel = -1 / dc;
      return {(middle - reach) * columns_per_voxel, (middle + reach) * columns_per_voxel};
    }
  }

  /// The same rays with voxel (x, y) and column d as origins. Shifting in double keeps float kernels precise.
  TOMOBATCH_PORTABLE BasicView from(Real x, Real y, Real d) const {
    return {normal_x(d), normal_y(d), offset(x, y) + d * step(x, y), da, db, step(x, y), aspect};
  }

  /// The same rays, with v in another unit.
  TOMOBATCH_PORTABLE BasicView times(Real factor) const {
    return {factor * a, factor * b, factor * c, factor * da, factor * db, factor * dc, aspect};
  }

  TOMOBATCH_PORTABLE BasicView<float> rounded() const {
    return {static_cast<float>(a),  static_cast<float>(b),  static_cast<float>(c),     static_cast<float>(da),
            static_cast<float>(db), static_cast<float>(dc), static_cast<float>(aspect)};
  }
};

using View = BasicView<double>;

/// Calls `use` with the weighing as a constant.
template <class Use>
auto with_weighing(Weighing weighing, Use use) {
  if (weighing == Weighing::parallel) return use(std::integral_constant<Weighing, Weighing::parallel>());
  if (weighing == Weighing::fan) return use(std::integral_constant<Weighing, Weighing::fan>());
  return use(std::integral_constant<Weighing, Weighing::interpolated>());
}

}  // namespace tomobatch
