#pragma once

#include <optional>
#include <string>
#include <vector>

#include "geometry/layout.hpp"
#include "geometry/scan.hpp"

namespace tomobatch {

/// Angles in degrees: a list, or evenly spaced ones whose count may be left to the data.
struct AngleSpec {
  /// How they were given: in the job's unit, as its plain list of degrees, in a file that names radians itself, or as
  /// a caller's array of degrees.
  enum class Unit { degrees, radians, listed, stated, array };

  std::vector<double> listed;
  double start = 0;
  double stop = 180;
  bool include_stop = false;
  std::optional<Index> count;
  std::string place;  // in the job, for messages
  Unit unit = Unit::degrees;

  /// Throws MismatchError if the data has another number of angles.
  std::vector<double> for_data(Index views) const;
};

/// A job's geometry, with the gaps that each item's header fills. It describes the projections as they are read or
/// made, before any crop or bin.
struct ScanSpec {
  Beam beam = Beam::parallel;
  std::optional<AngleSpec> angles;
  std::optional<double> center;
  bool finds_center = false;
  std::vector<double> trial_centers;
  std::optional<double> center_row;
  double roll = 0;  // degrees
  bool finds_roll = false;
  std::vector<double> pixel_size;  // none, one for both, or column and row
  double source_to_axis = 0;
  double source_to_detector = 0;
  std::vector<Pose> poses;
  std::vector<double> detector_size;
  std::vector<double> volume_size;
  std::vector<double> voxel_size;
  std::string place;

  /// Takes rows of source, detector centre, column step and row step, and sets all else that follows from them.
  /// Throws JobError.
  void set_vectors(const std::vector<double>& numbers);
  /// Throws MismatchError, and adds what is merely implausible to `warnings`.
  Scan for_projections(const Layout& projections, std::vector<std::string>& warnings) const;
  /// The grid that a solver fills.
  Layout volume_of(const Scan& scan, const Layout& projections) const;
  /// What projecting a volume gives. Unless the job says otherwise, the detector covers the volume.
  Layout projections_of(const Layout& volume) const;
  /// The pitch of the columns and of the rows, before any bin.
  std::array<double, 2> pitches(const Layout& projections) const;
  /// The pitch of the rows over that of the columns, after any bin.
  double pixel_aspect(const Layout& projections) const;
  /// Whether a cone's default grid follows cropped rows to where `center_row` has them look.
  bool follows_center_row(const Layout& projections) const;

  double magnification() const { return beam == Beam::parallel ? 1 : source_to_detector / source_to_axis; }
  bool leans() const { return roll != 0 || finds_roll; }
  bool sets_grid() const { return !volume_size.empty() || !voxel_size.empty(); }
};

/// What to set, if the scan sees a notably wider field than its grid.
std::optional<std::string> advice_on_width(const Scan& scan);

/// Throws MismatchError for a grid that is too large, in another unit than the detector, or around the source.
void require_sound_grid(const Scan& scan, const std::string& place);

}  // namespace tomobatch
