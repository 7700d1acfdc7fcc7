#pragma once

#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "core/extent.hpp"

namespace tomobatch {

/// From voxel indices (i, j, k, 1) to the world.
using Affine = std::array<std::array<double, 4>, 4>;

/// Which of a file's axes i, j, k (0, 1, 2) hold the columns, lines and slices of a slab.
struct AxisOrder {
  int column = 0;
  int line = 1;
  int slice = 2;

  bool operator==(const AxisOrder&) const = default;
};

/// Projections as [column, row, angle]: a slice is a detector row.
constexpr AxisOrder kProjectionAxes{0, 2, 1};

enum class Domain { volume, projections };

/// What an item's data is at some point of a pipeline.
struct Layout {
  Domain domain = Domain::volume;
  Extent extent;             // of one volume
  std::vector<Index> outer;  // axes past the third, fastest first
  AxisOrder axes;            // of files that go with the data, such as masks
  // In the order of a result: (x, y, z) or (column, row, angle).
  Affine affine{};
  std::array<double, 3> spacing{1, 1, 1};
  double micrometres = 1000;  // in the unit of length

  Index volumes() const { return std::reduce(outer.begin(), outer.end(), Index{1}, std::multiplies()); }

  /// The sizes of all axes of a result, fastest first.
  std::vector<Index> shape() const {
    std::vector<Index> sizes{extent.columns, extent.lines, extent.slices};
    if (domain == Domain::projections) std::swap(sizes[1], sizes[2]);
    sizes.insert(sizes.end(), outer.begin(), outer.end());
    return sizes;
  }
};

}  // namespace tomobatch
