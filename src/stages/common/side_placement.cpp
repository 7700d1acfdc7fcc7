#include "stages/common/side_placement.hpp"

#include <algorithm>
#include <cmath>

#include "geometry/vector3.hpp"

namespace tomobatch {
namespace {

constexpr double kOnGrid = 0.02;  // of a voxel; headers round to float32

Vector3 column_of(const Affine& affine, int column, double scale = 1) {
  return Vector3{affine[0][column], affine[1][column], affine[2][column]} * scale;
}

/// With the side's lengths times `scale`, and its axes in one order.
std::optional<SidePlacement> place_as(const InputFile& side, const Layout& data, std::optional<int> free_axis,
                                      double scale, const std::array<int, 3>& axes) {
  const std::array<int, 3> own_axes = data.result_axes().to_slab(std::array{0, 1, 2});
  const std::array sizes{data.extent.columns, data.extent.lines, data.extent.slices};
  SidePlacement placement{{axes[0], axes[1], axes[2]}};
  Vector3 offset = column_of(side.affine, 3, scale) - column_of(data.affine, 3);
  double tolerance = INFINITY;
  for (int axis = 0; axis < 3; ++axis) {
    if (axis == free_axis) continue;
    if (side.array.sizes[axes[axis]] != sizes[axis]) return std::nullopt;
    const Vector3 own = column_of(data.affine, own_axes[axis]);
    const Vector3 step = column_of(side.affine, axes[axis], scale);
    const auto last = static_cast<double>(sizes[axis] - 1);
    const bool is_reversed = placement.reversed[axes[axis]] = last > 0 && own.dot(step) < 0;
    tolerance = std::min(tolerance, kOnGrid * own.length());
    if (!((step * (is_reversed ? -1 : 1) - own).length() * last <= kOnGrid * own.length())) return std::nullopt;
    if (is_reversed) offset = offset + step * last;
  }
  if (free_axis) {
    const Vector3 along = column_of(data.affine, own_axes[*free_axis]);
    offset = offset - along * (offset.dot(along) / along.dot(along));
  }
  return offset.length() <= 3 * tolerance ? std::optional(placement) : std::nullopt;
}

}  // namespace

std::optional<SidePlacement> place_on_grid(const InputFile& side, const Layout& data, std::optional<int> free_axis) {
  if (!side.space || !side.space->is_stated()) return std::nullopt;
  // A header that names no unit may well mean the other's.
  for (const double scale : {side.micrometres / data.micrometres, 1.0}) {
    std::array axes{data.axes.column, data.axes.line, data.axes.slice};
    for (int order = 0; order < 6; ++order, std::next_permutation(axes.begin(), axes.end())) {
      if (const std::optional<SidePlacement> placement = place_as(side, data, free_axis, scale, axes)) return placement;
    }
  }
  return std::nullopt;
}

bool is_real(const Affine& affine, const std::optional<WorldSpace>& space) {
  return space && space->is_stated() && affine != InputFile().affine;
}

}  // namespace tomobatch
