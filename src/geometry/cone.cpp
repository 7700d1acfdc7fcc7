#include "geometry/cone.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tomobatch {
namespace {

Vector3 grid_middle(const Scan& scan) { return {0.5 * (scan.nx - 1), 0.5 * (scan.ny - 1), 0.5 * (scan.nz - 1)}; }

ConeView lower_pose(const Scan& scan, const Pose& pose) {
  const Vector3 size = voxel_sizes(scan);
  const Vector3 per_size{1 / size.x, 1 / size.y, 1 / size.z};
  const Vector3 along = pose.along * scan.pixel_size;
  const Vector3 up = pose.up * scan.row_size;
  const Vector3 to_corner = pose.detector - pose.source - along * scan.center - up * scan.center_row;
  const Vector3 source = pose.source - Vector3{0, 0, scan.grid_height};
  const double spanned = along.cross(up).dot(to_corner);
  const double area = along.cross(up).length();
  ConeView view{source.times(per_size) + grid_middle(scan),
                to_corner.times(per_size),
                along.times(per_size),
                up.times(per_size),
                std::abs(spanned) / area,
                static_cast<float>(size.x * size.y * size.z / area)};
  // Cramer's rule for voxel - source = w (to_corner + column along + row up).
  const auto set_row = [&](float(&row)[4], const Vector3& normal) {
    const Vector3 factors = normal.times(size) * (1 / spanned);
    std::ranges::transform(std::array{factors.x, factors.y, factors.z, -normal.dot(source) / spanned}, row,
                           [](double value) { return static_cast<float>(value); });
  };
  set_row(view.to_column, up.cross(to_corner));
  set_row(view.to_row, to_corner.cross(along));
  set_row(view.to_depth, along.cross(up));
  return view;
}

/// The whole numbers below `count` that interpolation at any of the positions reads, with a margin for rounding.
Range reached(const std::array<double, 4>& positions, int count) {
  const double first = std::clamp(std::floor(std::ranges::min(positions) - 0.01), 0.0, count - 1.0);
  const double last = std::clamp(std::ceil(std::ranges::max(positions) + 0.01), first, count - 1.0);
  return {static_cast<Index>(first), static_cast<Index>(last - first) + 1};
}

Interval<double> magnifications(const Scan& scan) {
  return {scan.source_to_detector / (scan.source_to_axis + scan.grid_radius()),
          scan.source_to_detector / (scan.source_to_axis - scan.grid_radius())};
}

}  // namespace

Pose pose_of(const Scan& scan, int line) {
  if (!scan.poses.empty()) return scan.poses[line];
  const Vector3 along{std::cos(scan.angles[line]), std::sin(scan.angles[line]), 0};
  const Vector3 ahead{-along.y, along.x, 0};
  return {ahead * -scan.source_to_axis, ahead * (scan.source_to_detector - scan.source_to_axis), along, {0, 0, 1}};
}

std::vector<ConeView> lower_cone(const Scan& scan, const std::vector<int>& lines) {
  std::vector<ConeView> views;
  views.reserve(lines.size());
  for (const int line : lines) views.push_back(lower_pose(scan, pose_of(scan, line)));
  return views;
}

std::vector<ConeView> all_views(const Scan& scan) {
  std::vector<int> lines(scan.angles.size());
  std::iota(lines.begin(), lines.end(), 0);
  return lower_cone(scan, lines);
}

bool is_upright(const Scan& scan) {
  return std::ranges::all_of(all_views(scan), [&](const ConeView& view) {
    constexpr double kTilt = 1e-9;
    if (std::hypot(view.up.x, view.up.y) > kTilt * std::abs(view.up.z)) return false;
    if (std::abs(view.along.z) > kTilt * view.along.length()) return false;
    // No ray is shorter along its main horizontal axis than the nearest point of the detector's line.
    const double nearest = std::abs(view.to_corner.x * view.along.y - view.to_corner.y * view.along.x) /
                           (std::abs(view.along.x) + std::abs(view.along.y));
    return std::max(std::abs(view.ray(0, 0).z), std::abs(view.ray(0, scan.rows - 1).z)) <= nearest;
  });
}

bool has_source_in_grid(const Scan& scan) {
  return std::ranges::any_of(all_views(scan), [&](const ConeView& view) {
    const Vector3 slope{std::abs(view.to_depth[0]), std::abs(view.to_depth[1]), std::abs(view.to_depth[2])};
    return !(view.to_depth[3] > slope.dot(grid_middle(scan) + Vector3{1, 1, 1}));
  });
}

Range rows_seeing(const Scan& scan, Range slices) {
  if (!scan.poses.empty()) return {0, scan.rows};
  const auto row = [&](Index slice, double magnification) {
    const double height = (static_cast<double>(slice) - grid_middle(scan).z) * scan.voxel_height + scan.grid_height;
    return scan.center_row + height * magnification / scan.row_size;
  };
  const auto [least, most] = magnifications(scan);
  const Index last = slices.end() - 1;
  return reached({row(slices.first, least), row(slices.first, most), row(last, least), row(last, most)}, scan.rows);
}

Range slices_seen_by(const Scan& scan, Range rows) {
  if (!scan.poses.empty()) return {0, scan.nz};
  const auto slice = [&](Index row, double magnification) {
    const double height = (static_cast<double>(row) - scan.center_row) * scan.row_size / magnification;
    return grid_middle(scan).z + (height - scan.grid_height) / scan.voxel_height;
  };
  const auto [least, most] = magnifications(scan);
  const Index last = rows.end() - 1;
  return reached({slice(rows.first, least), slice(rows.first, most), slice(last, least), slice(last, most)}, scan.nz);
}

Scan windowed(Scan scan, Range slices, Range rows) {
  scan.slice_window = slices;
  scan.row_window = rows;
  return scan;
}

Scan central_fan(const Scan& cone) {
  return {Beam::fan,
          cone.angles,
          cone.columns,
          cone.center,
          cone.pixel_size,
          cone.source_to_axis,
          cone.source_to_detector,
          cone.nx,
          cone.ny,
          cone.voxel_size,
          cone.aspect};
}

}  // namespace tomobatch
