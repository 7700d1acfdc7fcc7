#include "geometry/scan_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.hpp"

namespace tomobatch {
namespace {

constexpr Index kLargestSide = 40000;  // keeps a slice's cells, with their border, below 2^31

void warn_of_odd_span(const std::vector<double>& degrees, const std::string& place,
                      std::vector<std::string>& warnings) {
  const auto [least, most] = std::ranges::minmax(degrees);
  if (degrees.size() == 1) {
    warnings.push_back(
        place + ": the data has a single angle. If the file is one sinogram, set input.axes: [column, angle, row]");
  } else if (most - least < 7) {
    warnings.push_back(fmt::format("{}: the angles span only {:.3g} degrees. If they are radians, set 'unit: radians'",
                                   place, most - least));
  } else if (most - least > 3600) {
    warnings.push_back(fmt::format(
        "{}: the angles span {:.0f} degrees. If they are degrees, do not set 'unit: radians'", place, most - least));
  }
}

}  // namespace

std::vector<double> AngleSpec::for_data(Index views) const {
  const Index given = listed.empty() ? count.value_or(views) : std::ssize(listed);
  if (given != views) {
    throw MismatchError(fmt::format("{}: the job has {} angles, but the data has {}. Check the angles and input.axes",
                                    place, given, views));
  }
  if (!listed.empty()) return listed;
  const auto steps = static_cast<double>(std::max<Index>(1, include_stop ? views - 1 : views));
  std::vector<double> degrees(views);
  for (Index i = 0; i < views; ++i) degrees[i] = start + (stop - start) * static_cast<double>(i) / steps;
  return degrees;
}

Scan ScanSpec::for_projections(const Layout& projections, std::vector<std::string>& warnings) const {
  Scan scan;
  scan.beam = beam;
  scan.angles = angles.value().for_data(projections.extent.lines);
  warn_of_odd_span(scan.angles, angles->place, warnings);
  for (double& angle : scan.angles) angle *= std::numbers::pi / 180;
  scan.columns = static_cast<int>(projections.extent.columns);
  scan.center = center.value_or(0.5 * (scan.columns - 1));
  scan.pixel_size = pixel_size.empty() ? projections.spacing[0] : pixel_size[0];
  scan.source_to_axis = source_to_axis;
  scan.source_to_detector = source_to_detector;
  scan.nx = volume_size.empty() ? scan.columns : static_cast<int>(volume_size.front());
  scan.ny = volume_size.empty() ? scan.columns : static_cast<int>(volume_size.back());
  scan.voxel_size = voxel_size.value_or(scan.pixel_size / magnification());

  if (std::max(scan.nx, scan.ny) > kLargestSide) {
    throw MismatchError(fmt::format("{}: a grid of {} x {} is above the limit of {} a side. Set volume_size", place,
                                    scan.nx, scan.ny, kLargestSide));
  }
  if (const double ratio = scan.voxel_size * magnification() / scan.pixel_size; ratio > 1000 || ratio < 0.001) {
    throw MismatchError(fmt::format("{}: a voxel ({}) is {:.3g} times a detector pixel ({}). Give both in one unit",
                                    place, scan.voxel_size, ratio, scan.pixel_size));
  }
  if (const double radius = 0.5 * std::hypot(scan.nx + 2, scan.ny + 2) * scan.voxel_size;
      beam == Beam::fan && source_to_axis <= radius) {
    throw MismatchError(
        fmt::format("{}: the source, {} from the axis, lies inside the grid, whose corners are {:.4g} from it. "
                    "Give all lengths in one unit, or lower volume_size",
                    place, source_to_axis, radius));
  }
  if (scan.center < 0 || scan.center > scan.columns - 1) {
    warnings.push_back(
        fmt::format("{}: the center, {}, lies outside the detector's columns 0 to {}. It is a column, not an offset",
                    place, scan.center, scan.columns - 1));
  }
  return scan;
}

Layout ScanSpec::volume_of(const Scan& scan, const Layout& projections) const {
  Layout volume{.extent = scan.volume_extent(projections.extent.slices),
                .outer = projections.outer,
                .micrometres = projections.micrometres};
  volume.spacing = {scan.voxel_size, scan.voxel_size, row_pitch(projections) / magnification()};
  const std::vector<Index> shape = volume.shape();
  for (int axis = 0; axis < 3; ++axis) {
    volume.affine[axis][axis] = volume.spacing[axis];
    volume.affine[axis][3] = -0.5 * static_cast<double>(shape[axis] - 1) * volume.spacing[axis];
  }
  volume.affine[3][3] = 1;
  return volume;
}

}  // namespace tomobatch
