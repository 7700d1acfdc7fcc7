#pragma once

#include <optional>
#include <string>
#include <vector>

#include "geometry/layout.hpp"
#include "geometry/scan.hpp"

namespace tomobatch {

/// Angles in degrees: a list, or evenly spaced ones whose count may be left to the data.
struct AngleSpec {
  std::vector<double> listed;
  double start = 0;
  double stop = 180;
  bool include_stop = false;
  std::optional<Index> count;
  std::string place;  // in the job, for messages

  /// Throws MismatchError if the data has another number of angles.
  std::vector<double> for_data(Index views) const;
};

/// A job's geometry, with the gaps that each item's header fills.
struct ScanSpec {
  Beam beam = Beam::parallel;
  std::optional<AngleSpec> angles;
  std::optional<double> center;
  std::vector<double> pixel_size;  // none, one for both, or column and row
  double source_to_axis = 0;
  double source_to_detector = 0;
  std::vector<double> volume_size;
  std::optional<double> voxel_size;
  std::string place;

  /// Throws MismatchError, and adds what is merely implausible to `warnings`.
  Scan for_projections(const Layout& projections, std::vector<std::string>& warnings) const;
  /// The grid that a solver fills, centred on the origin.
  Layout volume_of(const Scan& scan, const Layout& projections) const;
  double row_pitch(const Layout& projections) const {
    return pixel_size.empty() ? projections.spacing[1] : pixel_size.back();
  }
  double magnification() const { return beam == Beam::fan ? source_to_detector / source_to_axis : 1; }
};

}  // namespace tomobatch
