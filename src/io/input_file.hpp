#pragma once

#include <map>
#include <set>

#include "files/stored_array.hpp"
#include "io/stored_map.hpp"

namespace tomobatch {

/// Which of a scan's frames are wanted. Any other file has only one kind, but a result also has its map.
enum class Role { data, flats, darks, map };

constexpr std::array<const char*, 4> kRoleNames{"projections", "flats", "darks", "map"};
constexpr const char* name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

/// Where a scan has its flats, darks or angles.
struct Companion {
  std::set<fs::path> files;
  std::string problem;  // if they cannot be read, which matters only to a job that uses them
  std::string doubt;    // a warning for such a job
};

/// What the header of a NIfTI, TIFF or HDF5 file says, or those of a series.
struct InputFile {
  fs::path path;
  std::vector<fs::path> members;  // other files that hold its values: a series, a partner, the nearest sources
  std::set<fs::path> linked;      // all that are read on the way to those, behind them, or for the header
  std::string format;
  std::vector<Index> shape;  // as many axes as the header has
  StoredArray array;
  Affine affine{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};
  std::array<double, 3> spacing{1, 1, 1};
  double micrometres = 1000;  // in the unit of length; millimetres where the header names none
  std::optional<WorldSpace> space;
  OuterSteps steps;
  std::vector<std::string> warnings;

  /// What of the header decides the values, and release 0.1 did not apply. Its results of such a file are stale.
  std::vector<std::string> reading;
  /// The spacing that release 0.1 gave the file, where it may be another.
  std::optional<std::array<double, 3>> first_spacing;

  // What a scanner's file may bring along:
  std::optional<AxisOrder> axes;
  std::optional<StoredArray> flats;
  Index flats_before = 0;  // how many of them come before the first view, and after the last, where the file tells
  Index flats_after = 0;
  std::optional<StoredArray> darks;
  std::vector<double> degrees;
  bool were_radians = false;
  std::map<std::string, Companion> companions;  // by "flats", "darks" and "angles"
  bool states_flips = false;                    // also if there are none
  /// If the spacing is that at the sample: the detector's own, or zeros.
  std::optional<std::array<double, 2>> detector_pitch;

  /// For Role::map, in place of an array.
  std::optional<StoredMap> map;

  /// The data as a pipeline sees it at its start.
  Layout layout(Domain domain, AxisOrder order) const;
  /// Sets the spacing along an axis of a grid that is parallel to the world's.
  void set_spacing(int axis, double length) { affine[axis][axis] = spacing[axis] = length; }
  /// Mirrors the values along an axis, and notes that in `reading`.
  void mirror(int axis);
  /// Of the file and its members.
  std::string fingerprint() const;
  /// Those that feed it beside the file and its members.
  std::vector<fs::path> further_files(const std::set<fs::path>& among) const;
  /// Each file that anything of it is read from, itself first.
  std::vector<fs::path> all_files() const;
};

// Inline, since the library has stages but no formats.
inline Layout InputFile::layout(Domain domain, AxisOrder order) const {
  const auto [columns, lines, slices] = order.to_slab(array.sizes);
  Layout result{.domain = domain,
                .extent = {columns, lines, slices},
                .pixel = array.pixel,
                .axes = order,
                .affine = affine,
                .micrometres = micrometres,
                .space = space,
                .steps = steps};
  if (shape.size() > 3) result.outer.assign(shape.begin() + 3, shape.end());
  const std::array<int, 3> from = result.result_axes().to_file(order.to_slab(std::array{0, 1, 2}));
  for (int axis = 0; axis < 3; ++axis) {
    result.spacing[axis] = spacing[from[axis]];
    for (int row = 0; row < 3; ++row) {
      result.affine[row][axis] = affine[row][from[axis]];
      if (space && space->qform) (*result.space->qform)[row][axis] = (*space->qform)[row][from[axis]];
    }
  }
  return result;
}

/// Reads and checks a header; the content tells the format. `name` may end in ::/inner/path. Throws ItemError.
InputFile open_input(const fs::path& name, Role role = Role::data);

/// The path without the extensions of those formats (.nii.gz, .hdr, .tif, .h5, ...), in any case.
fs::path without_data_extension(const fs::path& path);
/// Whether they are the two files of one .hdr and .img pair.
bool are_pair(const fs::path& one, const fs::path& other);

[[noreturn]] void refuse_file(const fs::path& path, std::string_view reason);

}  // namespace tomobatch
