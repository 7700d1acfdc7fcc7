#pragma once

#include <array>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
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

  /// From the order of a file to that of a slab.
  template <class T>
  std::array<T, 3> to_slab(const std::array<T, 3>& of_file) const {
    return {of_file[column], of_file[line], of_file[slice]};
  }
  template <class T>
  std::array<T, 3> to_file(const std::array<T, 3>& of_slab) const {
    std::array<T, 3> of_file{};
    of_file[column] = of_slab[0];
    of_file[line] = of_slab[1];
    of_file[slice] = of_slab[2];
    return of_file;
  }
  bool operator==(const AxisOrder&) const = default;
};

/// Projections as [column, row, angle]: a slice is a detector row.
constexpr AxisOrder kProjectionAxes{0, 2, 1};

enum class Domain { volume, projections };

/// What a voxel holds. Each of its values, its *channels*, goes through the stages as a volume of its own.
enum class Pixel { scalar, complex, rgb, rgba };

constexpr std::array<std::string_view, 4> kPixelNames{"scalar", "complex", "rgb", "rgba"};

constexpr std::string_view name_of(Pixel pixel) { return kPixelNames.at(static_cast<std::size_t>(pixel)); }
constexpr Index channels_of(Pixel pixel) { return static_cast<Index>(pixel) + 1; }
constexpr bool is_colour(Pixel pixel) { return pixel == Pixel::rgb || pixel == Pixel::rgba; }

/// Along one axis: `count` blocks of `factor` values each, from the value `first` on.
struct Blocks {
  Index first = 0;
  Index factor = 1;
  Index count = 0;

  Range covered() const { return {first, count * factor}; }
  /// Where a position among the values lies among the blocks.
  double place_of(double position) const {
    return factor == 1 ? position - static_cast<double>(first)
                       : (position - static_cast<double>(first) + 0.5) / static_cast<double>(factor) - 0.5;
  }
  double position_of(double place) const {
    return static_cast<double>(first) + (factor == 1 ? place : (place + 0.5) * static_cast<double>(factor) - 0.5);
  }
  double middle() const { return position_of(0.5 * static_cast<double>(count - 1)); }
};

/// For columns, lines and slices.
using Selection = std::array<Blocks, 3>;

inline Selection all_of(Extent extent) {
  return {{{0, 1, extent.columns}, {0, 1, extent.lines}, {0, 1, extent.slices}}};
}

/// What a NIfTI header says of its affine beside the numbers.
struct WorldSpace {
  int sform_code = 0;
  int qform_code = 0;
  std::optional<Affine> qform;  // where the header has both, and they differ

  bool is_stated() const { return sform_code > 0 || qform_code > 0; }
};

/// From one volume to the next.
struct OuterSteps {
  std::vector<double> sizes;  // along the first axes past the third
  std::string unit;           // of the first: s, ms, us, Hz, ppm or rad/s; empty if none is known
  double start = 0;           // of the first
};

struct GridChange;

/// What an item's data is at some point of a pipeline.
struct Layout {
  Domain domain = Domain::volume;
  Extent extent;             // of one volume
  std::vector<Index> outer;  // axes past the third, fastest first
  Pixel pixel = Pixel::scalar;
  AxisOrder axes;  // of files that go with the data, such as masks
  // In the order of a result: (x, y, z) or (column, row, angle).
  Affine affine{};
  std::array<double, 3> spacing{1, 1, 1};
  double micrometres = 1000;  // in the unit of length
  /// After crop or bin: the data as it was read or made, which geometry and flats describe, and what is left of it.
  std::shared_ptr<const Layout> original;
  Selection kept;
  /// The volume that simulated projections are of.
  std::shared_ptr<const Layout> projected;
  std::optional<WorldSpace> space;
  OuterSteps steps;
  /// How a volume came to this grid, unless it was read or made on it.
  std::shared_ptr<const GridChange> last_change;

  Index volumes() const { return std::reduce(outer.begin(), outer.end(), Index{1}, std::multiplies()); }
  Index channels() const { return channels_of(pixel); }
  /// Each channel of each volume.
  Index components() const { return volumes() * channels(); }
  AxisOrder result_axes() const { return domain == Domain::volume ? AxisOrder{} : kProjectionAxes; }
  /// The sizes of all axes of a result but that of the channels, fastest first.
  std::vector<Index> shape() const;

  const Layout& as_made() const { return original ? *original : *this; }
  Selection part_kept() const { return original ? kept : all_of(extent); }
  /// Cropped and binned, with each voxel still at its place in the world.
  Layout selected(const Selection& selection) const;
};

}  // namespace tomobatch
