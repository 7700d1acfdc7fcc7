#include "geometry/scan_spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "geometry/cone.hpp"
#include "geometry/coverage.hpp"

namespace tomobatch {
namespace {

constexpr Index kLargestSide = 40000;  // keeps a slice's cells, with their border, below 2^31

constexpr Index kMostViews = 1'000'000;  // to project

/// Empty if the span is plausible.
std::string doubt_of_span(const std::vector<double>& degrees, AngleSpec::Unit unit) {
  using Unit = AngleSpec::Unit;
  const auto [least, most] = std::ranges::minmax(degrees);
  const double span = most - least;
  constexpr const char* kCheck = "Check that they are those of the rotation";
  if (degrees.size() == 1)
    return "the data has a single angle. If the file is one sinogram, set input.axes: [column, angle, row]";
  if (span == 0) return fmt::format("all {} angles are equal, at {:g} degrees. {}", degrees.size(), least, kCheck);
  if (span < 7) {
    const bool may_be_radians = span > 0.5 && unit != Unit::radians && unit != Unit::stated;
    return fmt::format("the angles span only {:.3g} degrees. {}", span,
                       !may_be_radians        ? kCheck
                       : unit == Unit::array  ? "If they are radians, convert them to degrees"
                       : unit == Unit::listed ? "If they are radians, put them in a file and set 'unit: radians'"
                                              : "If they are radians, set 'unit: radians'");
  }
  if (span <= 3600) return "";
  return fmt::format("the angles span {:.0f} degrees. {}", span,
                     unit == Unit::radians  ? "If they are degrees, do not set 'unit: radians'"
                     : unit == Unit::stated ? "If their file names the wrong unit, give them in the job"
                                            : kCheck);
}

/// The heights at which the detector's lower and upper edge pass the axis, over all views.
std::array<double, 2> heights_seen(const Scan& scan) {
  std::array<double, 2> heights{INFINITY, -INFINITY};
  for (int view = 0; view < (scan.poses.empty() ? 1 : std::ssize(scan.poses)); ++view) {
    const Pose pose = pose_of(scan, view);
    for (const double row : {-0.5, scan.rows - 0.5}) {
      const double edge = pose.detector.z + pose.up.z * (row - scan.center_row) * scan.row_size;
      const double height = pose.source.z + (edge - pose.source.z) / scan.magnification();
      heights = {std::min(heights[0], height), std::max(heights[1], height)};
    }
  }
  return heights;
}

/// Empty if a cone's grid is where its rows look. One whose height the job gives may well be a part.
std::string doubt_of_height(const Scan& scan, bool is_given) {
  const auto [low, high] = heights_seen(scan);
  const double half = 0.5 * scan.nz * scan.voxel_height;
  const double shared = std::min(high, scan.grid_height + half) - std::max(low, scan.grid_height - half);
  if (shared >= (is_given ? 0.5 * std::min(high - low, 2 * half) : 0.8 * (high - low))) return "";
  return fmt::format(
      "the grid runs from z = {:.4g} to {:.4g}, but the detector's rows see {:.4g} to {:.4g}{}. For all of that, set "
      "volume_size: [{}, {}, {}]",
      scan.grid_height - half, scan.grid_height + half, low, high,
      scan.poses.empty() ? ", with center_row at zero" : "", scan.nx, scan.ny,
      std::ceil(2 * std::max(-low, high) / scan.voxel_height - 1e-6));
}

std::string doubt_of_center(const Scan& scan, double center, Index columns) {
  if (center < 0 || center > static_cast<double>(columns - 1)) {
    return fmt::format("the center, {}, lies outside the detector's columns 0 to {}. It is a column, not an offset",
                       center, columns - 1);
  }
  if (scan.center >= -0.5 && scan.center <= scan.columns - 0.5) return "";
  return fmt::format(
      "the crop leaves out the rotation axis at column {}. The center counts the whole detector's columns", center);
}

/// Each block of views becomes one, in their middle.
void keep_views(const ScanSpec& spec, const std::vector<double>& degrees, Blocks views, Scan& scan) {
  const double share = 1 / static_cast<double>(views.factor);
  for (Index first = views.first; first < views.covered().end(); first += views.factor) {
    double angle = degrees[first];
    Pose mean;
    for (Index view = first; view < first + views.factor; ++view) {
      angle += std::remainder(degrees[view] - degrees[first], 360) * share;
      if (spec.poses.empty()) continue;
      for (const auto part : {&Pose::source, &Pose::detector, &Pose::along, &Pose::up})
        mean.*part = mean.*part + spec.poses[view].*part * share;
    }
    scan.angles.push_back(angle * (std::numbers::pi / 180));
    if (!spec.poses.empty()) scan.poses.push_back(mean);
  }
}

/// How far, at the axis, the middle of the rows that a crop has left lies above the middle of all rows.
double height_of_kept_rows(const ScanSpec& spec, const Layout& projections) {
  const double all = 0.5 * static_cast<double>(projections.as_made().extent.slices - 1);
  return (projections.part_kept()[2].middle() - all) * spec.pitches(projections)[1] / spec.magnification();
}

void copy_grid(const Layout& volume, Scan& scan) {
  scan.nx = static_cast<int>(volume.extent.columns);
  scan.ny = static_cast<int>(volume.extent.lines);
  scan.voxel_size = volume.spacing[0];
  scan.aspect = volume.spacing[1] / volume.spacing[0];
  if (scan.beam != Beam::cone) return;
  scan.nz = static_cast<int>(volume.extent.slices);
  scan.voxel_height = volume.spacing[2];
}

/// The job's grid. What it leaves open is that of the projected volume, or else of the detector.
void lay_grid(const ScanSpec& spec, const Layout& projections, Scan& scan) {
  Layout grid{.extent = {scan.columns, scan.columns, scan.rows}};
  const double across = scan.pixel_size / scan.magnification();
  grid.spacing = {across, across, scan.row_size / scan.magnification()};
  if (projections.projected) grid = *projections.projected;
  if (const std::vector<double>& sizes = spec.voxel_size; !sizes.empty()) {
    const std::array before = grid.spacing;
    grid.spacing = {sizes[0], sizes[std::min<std::size_t>(1, sizes.size() - 1)],
                    sizes.size() == 2 ? before[2] : sizes.back()};
    const auto cover = [&](Index& count, int axis) {
      count = static_cast<Index>(
          std::min(1e9, std::ceil(static_cast<double>(count) * before[axis] / grid.spacing[axis] - 1e-6)));
    };
    if (projections.projected) cover(grid.extent.columns, 0), cover(grid.extent.lines, 1), cover(grid.extent.slices, 2);
  }
  if (const std::vector<double>& sizes = spec.volume_size; !sizes.empty()) {
    grid.extent.columns = static_cast<Index>(sizes[0]);
    grid.extent.lines = static_cast<Index>(sizes[std::min<std::size_t>(1, sizes.size() - 1)]);
    if (sizes.size() == 3) grid.extent.slices = static_cast<Index>(sizes[2]);
  }
  copy_grid(grid, scan);
  if (scan.beam != Beam::cone) return;
  scan.row_window = {0, scan.rows};
  scan.slice_window = {0, scan.nz};
  if (!projections.projected && spec.volume_size.size() < 3) scan.grid_height = height_of_kept_rows(spec, projections);
  if (!spec.follows_center_row(projections)) return;
  // By whole slices, so that they are still those of the uncropped scan.
  const double rise =
      (0.5 * (scan.rows - 1) - scan.center_row) * scan.row_size / scan.magnification() - scan.grid_height;
  scan.grid_height += std::round(rise / scan.voxel_height) * scan.voxel_height;
}

/// Gives a grid that is centred on the origin the middle and the directions of `model`.
void place_like(const Layout& model, Layout& grid) {
  const Affine centred = grid.affine;
  grid.affine = model.affine;
  for (int axis = 0; axis < 3; ++axis) {
    const double corner = 0.5 * static_cast<double>(model.shape()[axis] - 1) + centred[axis][3] / model.spacing[axis];
    for (int row = 0; row < 3; ++row) {
      grid.affine[row][3] += model.affine[row][axis] * corner;
      grid.affine[row][axis] *= grid.spacing[axis] / model.spacing[axis];
    }
  }
}

}  // namespace

void require_sound_grid(const Scan& scan, const std::string& place) {
  if (std::max({scan.nx, scan.ny, scan.nz}) > kLargestSide) {
    throw MismatchError(fmt::format("{}: a grid of {} x {} x {} is above the limit of {} a side. Set volume_size",
                                    place, scan.nx, scan.ny, scan.nz, kLargestSide));
  }
  for (const double size : {scan.voxel_size, scan.voxel_size * scan.aspect}) {
    if (const double ratio = size * scan.magnification() / scan.pixel_size; ratio > 1000 || ratio < 0.001) {
      throw MismatchError(fmt::format("{}: a voxel ({}) is {:.3g} times a detector pixel ({}). Give both in one unit",
                                      place, size, ratio, scan.pixel_size));
    }
  }
  if (scan.beam == Beam::parallel) return;
  if (scan.poses.empty() ? scan.source_to_axis <= scan.grid_radius() : has_source_in_grid(scan)) {
    throw MismatchError(
        fmt::format("{}: the source, {} from the axis, lies inside the grid, whose corners are {:.4g} from it. "
                    "Give all lengths in one unit, or lower volume_size",
                    place, scan.source_to_axis, scan.grid_radius()));
  }
}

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

void ScanSpec::set_vectors(const std::vector<double>& numbers) {
  AngleSpec& turned = angles.emplace(AngleSpec{.place = place + ".vectors"});
  for (std::size_t at = 0; at < numbers.size(); at += 12) {
    const auto vector = [&](std::size_t first) {
      return Vector3{numbers[at + first], numbers[at + first + 1], numbers[at + first + 2]};
    };
    const Vector3 normal = vector(6).cross(vector(9));
    const double distance = std::abs(normal.dot(vector(3) - vector(0))) / normal.length();
    if (!(distance > 0)) {
      throw JobError(
          fmt::format("view {} has its source in the detector's plane, or steps that span no plane. The "
                      "order is source, detector centre, column step, row step",
                      at / 12 + 1));
    }
    if (at == 0) {
      pixel_size = {vector(6).length(), vector(9).length()};
      source_to_detector = distance;
      source_to_axis = std::max(std::abs(normal.dot(vector(0))) / normal.length(), 1e-9 * distance);
    }
    poses.push_back({vector(0), vector(3), vector(6) * (1 / pixel_size[0]), vector(9) * (1 / pixel_size[1])});
    turned.listed.push_back(std::atan2(vector(0).x, -vector(0).y) * 180 / std::numbers::pi);
  }
}

std::array<double, 2> ScanSpec::pitches(const Layout& projections) const {
  const Layout& made = projections.as_made();
  // Simulated projections have had the job's pitch put in, as far as it applies to them.
  if (pixel_size.empty() || made.projected) return {made.spacing[0], made.spacing[1]};
  return {pixel_size.front(), pixel_size.back()};
}

double ScanSpec::pixel_aspect(const Layout& projections) const {
  const auto [columns, views, rows] = projections.part_kept();
  const auto [across, up] = pitches(projections);
  return up * static_cast<double>(rows.factor) / (across * static_cast<double>(columns.factor));
}

bool ScanSpec::follows_center_row(const Layout& projections) const {
  const Blocks rows = projections.part_kept()[2];
  const Index all = projections.as_made().extent.slices;
  if (!center_row || projections.projected || volume_size.size() == 3 || all - rows.covered().count < rows.factor)
    return false;
  // A small offset leaves the grid as good as where the rows look.
  const double offset = std::abs(*center_row - 0.5 * static_cast<double>(all - 1));
  return offset >= std::max(static_cast<double>(rows.factor), 0.1 * static_cast<double>(rows.covered().count));
}

std::optional<std::string> advice_on_width(const Scan& scan) {
  const bool is_offset = has_offset_axis(scan);
  const double columns = is_offset ? 2 * std::max(scan.center, scan.columns - 1 - scan.center) + 1 : scan.columns;
  const double voxels = columns * scan.pixel_size / scan.magnification() / scan.voxel_size;
  if (scan.nx >= 0.8 * voxels && scan.ny * scan.aspect >= 0.8 * voxels) return std::nullopt;
  return fmt::format("with {}, the scan sees more than the default grid. Set volume_size: [{}, {}]",
                     is_offset ? "the axis this near the detector's edge" : "voxels this small",
                     std::ceil(voxels - 1e-6), std::ceil(voxels / scan.aspect - 1e-6));
}

Scan ScanSpec::for_projections(const Layout& projections, std::vector<std::string>& warnings) const {
  const Extent made = projections.as_made().extent;
  const auto [columns, views, rows] = projections.part_kept();
  const std::vector<double> degrees = angles.value().for_data(made.lines);
  const auto warn = [&](const std::string& where, const std::string& doubt) {
    if (!doubt.empty()) warnings.push_back(where + ": " + doubt);
  };
  if (poses.empty()) warn(angles->place, doubt_of_span(degrees, angles->unit));

  Scan scan{.beam = beam, .columns = static_cast<int>(columns.count)};
  keep_views(*this, degrees, views, scan);
  scan.center = columns.place_of(center.value_or(0.5 * static_cast<double>(made.columns - 1)));
  scan.pixel_size = pitches(projections)[0] * static_cast<double>(columns.factor);
  scan.source_to_axis = source_to_axis;
  scan.source_to_detector = source_to_detector;
  if (beam == Beam::cone) {
    scan.rows = static_cast<int>(rows.count);
    scan.center_row = rows.place_of(center_row.value_or(0.5 * static_cast<double>(made.slices - 1)));
    scan.row_size = pitches(projections)[1] * static_cast<double>(rows.factor);
  }
  lay_grid(*this, projections, scan);
  require_sound_grid(scan, place);
  if (!finds_center && trial_centers.empty())
    warn(place, doubt_of_center(scan, center.value_or(0.5 * static_cast<double>(made.columns - 1)), made.columns));
  if (projections.projected) return scan;
  if (volume_size.empty() && !finds_center) warn(place, advice_on_width(scan).value_or(""));
  if (beam == Beam::cone && trial_centers.empty()) warn(place, doubt_of_height(scan, volume_size.size() == 3));
  return scan;
}

Layout ScanSpec::volume_of(const Scan& scan, const Layout& projections) const {
  const Blocks rows = projections.part_kept()[2];
  if (projections.projected && !sets_grid()) {
    Selection part = all_of(projections.projected->extent);
    if (beam != Beam::cone) part[2] = rows;
    Layout volume = projections.projected->selected(part);
    volume.original.reset();
    return volume;
  }
  const bool is_cone = beam == Beam::cone;
  Layout volume{.extent = scan.volume_extent(is_cone ? 1 : rows.count),
                .outer = projections.outer,
                .micrometres = projections.micrometres,
                .steps = projections.steps};
  const double row_size = pitches(projections)[1] * static_cast<double>(rows.factor) / magnification();
  volume.spacing = {scan.voxel_size, scan.voxel_size * scan.aspect, is_cone ? scan.voxel_height : row_size};
  const std::vector<Index> shape = volume.shape();
  for (int axis = 0; axis < 3; ++axis) {
    volume.affine[axis][axis] = volume.spacing[axis];
    volume.affine[axis][3] = -0.5 * static_cast<double>(shape[axis] - 1) * volume.spacing[axis];
  }
  volume.affine[2][3] += is_cone ? scan.grid_height : height_of_kept_rows(*this, projections);
  volume.affine[3][3] = 1;
  if (!projections.projected) return volume;
  place_like(*projections.projected, volume);
  volume.space = projections.projected->space;
  if (volume.space && volume.space->qform) volume.space = WorldSpace{volume.space->sform_code};
  return volume;
}

Layout ScanSpec::projections_of(const Layout& volume) const {
  const AngleSpec& given = angles.value();
  const Index views = given.listed.empty() ? given.count.value() : std::ssize(given.listed);
  Layout projections{.domain = Domain::projections,
                     .outer = volume.outer,
                     .axes = kProjectionAxes,
                     .micrometres = volume.micrometres,
                     .projected = std::make_shared<Layout>(volume),
                     .steps = volume.steps};
  const auto [across, deep, high] = volume.spacing;
  projections.spacing = {pixel_size.empty() ? std::min(across, deep) * magnification() : pixel_size.front(),
                         pixel_size.empty() || beam != Beam::cone ? high * magnification() : pixel_size.back(), 1};
  for (int axis = 0; axis < 4; ++axis) projections.affine[axis][axis] = axis < 3 ? projections.spacing[axis] : 1;

  Scan scan{.beam = beam, .source_to_axis = source_to_axis, .source_to_detector = source_to_detector};
  scan.pixel_size = projections.spacing[0];
  copy_grid(volume, scan);
  if (poses.empty()) require_sound_grid(scan, place);
  const double radius = 0.5 * std::hypot(scan.nx * across, scan.ny * deep);
  const double width =
      beam == Beam::parallel ? radius : source_to_detector * std::tan(std::asin(radius / source_to_axis));
  const double height =
      0.5 * static_cast<double>(volume.extent.slices) * high * source_to_detector / (source_to_axis - radius);
  const auto covering = [](double reach, double pitch) { return std::min(std::ceil(2 * reach / pitch - 1e-9), 1e9); };
  const double columns = detector_size.empty() ? covering(width, scan.pixel_size) : detector_size.front();
  auto rows = static_cast<double>(volume.extent.slices);
  if (beam == Beam::cone) {
    rows = detector_size.size() < 2 ? covering(height, projections.spacing[1]) : detector_size.back();
  } else if (detector_size.size() == 2 && detector_size.back() != 1 && detector_size.back() != rows) {
    throw MismatchError(
        fmt::format("{}: detector_size has {} rows, but only a cone beam can have other rows than the "
                    "volume's {} slices. Give the columns alone",
                    place, detector_size.back(), rows));
  }
  if (columns * static_cast<double>(views) > kMostCells || rows > kLargestSide || views > kMostViews) {
    throw MismatchError(
        fmt::format("{}: a detector of {} x {} is too large for {} angles. Is pixel_size in the "
                    "volume's unit?",
                    place, columns, rows, views));
  }
  projections.extent = {static_cast<Index>(columns), views, static_cast<Index>(rows)};
  return projections;
}

}  // namespace tomobatch
