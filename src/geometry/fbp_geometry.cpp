#include "geometry/fbp_geometry.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "geometry/cone.hpp"
#include "geometry/coverage.hpp"

namespace tomobatch {
namespace {

double rise_of_source(const Scan& scan) {
  if (scan.poses.empty()) return 0;
  const auto [lowest, highest] = std::ranges::minmax(scan.poses, {}, [](const Pose& pose) { return pose.source.z; });
  return highest.source.z - lowest.source.z;
}

/// Whether the orbit is the flat circle with an upright detector that FDK is derived for.
bool suits_fdk(const Scan& scan) {
  return scan.poses.empty() || (is_upright(scan) && rise_of_source(scan) < scan.voxel_height);
}

}  // namespace

Range shadow_of_grid(const Scan& scan) {
  if (!scan.poses.empty()) return {-scan.columns / 2, Index{2} * scan.columns};
  const double radius = scan.grid_radius();
  const double reach =
      (scan.beam == Beam::parallel ? radius
                                   : scan.source_to_detector * std::tan(std::asin(radius / scan.source_to_axis))) /
      scan.pixel_size;
  const double first = std::clamp(std::floor(scan.center - reach), -2.0 * scan.columns, 3.0 * scan.columns);
  const double last = std::clamp(std::ceil(scan.center + reach), first + 1, 3.0 * scan.columns + 1);
  return {static_cast<Index>(first), static_cast<Index>(last - first) + 1};
}

std::vector<float> fbp_weights(const Scan& scan) {
  std::vector<float> weights = line_weights(scan);
  const std::vector<ConeView> cone = scan.beam == Beam::cone ? all_views(scan) : std::vector<ConeView>();
  // On a helix, only this part of the views sees a voxel.
  const double seen = std::min(1.0, scan.rows * scan.row_size / scan.magnification() / rise_of_source(scan));
  std::vector<double> cosines(scan.columns, 1);
  for (int column = 0; column < scan.columns && scan.beam == Beam::fan; ++column)
    cosines[column] = 1 / std::hypot(1, (column - scan.center) * scan.pixel_size / scan.source_to_detector);
  for (int line = 0; line < std::ssize(scan.angles); ++line) {
    const Vector3 source = pose_of(scan, line).source;
    const double factor =
        cone.empty() ? scan.magnification()
                     : std::hypot(source.x, source.y) / (cone[line].distance * cone[line].volume_per_area * seen);
    for (int column = 0; column < scan.columns; ++column)
      weights[Index{line} * scan.columns + column] *= static_cast<float>(factor * cosines[column] / scan.pixel_size);
  }
  return weights;
}

void warn_of_fbp_limits(const Scan& scan, const std::string& place, std::vector<std::string>& warnings) {
  if (!suits_fdk(scan))
    warnings.push_back(
        place + ": FDK is made for a flat circle with an upright detector, and is only a rough estimate on this orbit");
  if (scan.beam == Beam::parallel) return;
  const double needed =
      std::numbers::pi + 2 * std::atan(0.5 * scan.columns * scan.pixel_size / scan.source_to_detector);
  const Arc arc(scan.angles);
  if (arc.span() >= needed - 0.02) return;
  warnings.push_back(
      fmt::format("{}: the angles cover {:.0f} degrees, and filtered back projection needs {:.0f} with this fan", place,
                  arc.span() * 180 / std::numbers::pi, needed * 180 / std::numbers::pi));
}

}  // namespace tomobatch
