#pragma once

#include "backend/patch_projector.hpp"
#include "backend/projector.hpp"
#include "geometry/cone.hpp"

// The formulas of the plain cone-beam projector, for both back ends. An operand is a set of *verticals*: the voxels of
// one (x, y), or the pixels of one view's column, with the height innermost and zeros all around.

namespace tomobatch::cone {

/// Zeros before and after each axis of an operand. A position is clamped to the one before and the first one after.
constexpr int kBefore = 1;
constexpr int kBorders = 3;

/// The heights that an operand holds: a window of the slices or of the rows.
struct Heights {
  int first;
  int count;

  static Heights of(Range range) { return {static_cast<int>(range.first), static_cast<int>(range.count)}; }

  /// In whole 16 bytes, which is what the GPU copies at once.
  TOMOBATCH_PORTABLE int pitch() const { return round_up(count + kBorders, 4); }
  TOMOBATCH_PORTABLE float clamped(float height) const {
    return at_most(at_least(height, static_cast<float>(first - 1)), static_cast<float>(first + count));
  }
};

/// A position between two cells.
struct Split {
  int below;
  float share;  // of the one above
};

TOMOBATCH_PORTABLE Split split(float position, Heights inside) {
  const float clamped = inside.clamped(position);
  const float below = std::floor(clamped);
  return {static_cast<int>(below) - inside.first + kBefore, clamped - below};
}

/// One subset of a scan, as the kernels see it.
struct Geometry {
  const ConeView* views;
  const int* lines;  // of each view in a sinogram
  int view_count;
  int columns;
  int nx;
  int ny;
  int nz;
  Index rays;  // in one row's sinogram
  Heights slices;
  Heights rows;
  Vector3 voxel;
  Heights xs;  // that the volume's operand holds
  Heights ys;
  bool interpolates;  // its back projection
  Instalment instalment;

  static Geometry of(const ProjectorSetup& setup, const ConeView* views, const int* lines, int view_count) {
    const Scan& scan = setup.scan;
    return {views,
            lines,
            view_count,
            scan.columns,
            scan.nx,
            scan.ny,
            scan.nz,
            scan.ray_extent(1).cells(),
            Heights::of(scan.slice_window),
            Heights::of(scan.row_window),
            voxel_sizes(scan),
            {0, scan.nx},
            {0, scan.ny},
            setup.interpolates()};
  }

  Geometry in(const VoxelBox& box) const {
    Geometry part = *this;
    part.xs = Heights::of(box.x);
    part.ys = Heights::of(box.y);
    part.slices = Heights::of(box.slices);
    return part;
  }

  /// `counting` holds 0, 1, 2 and so on.
  Geometry in(const Patch& patch, const int* counting, Instalment own) const {
    Geometry part = *this;
    part.views += patch.views.first;
    part.lines = patch.is_in_sinograms ? lines + patch.views.first : counting;
    part.view_count = static_cast<int>(patch.views.count);
    part.rays = patch.is_in_sinograms ? rays : patch.views.count * columns;
    part.rows = Heights::of(patch.rows);
    part.instalment = own;
    return part;
  }

  TOMOBATCH_PORTABLE Index volume_cells() const {
    return Index{xs.count + kBorders} * (ys.count + kBorders) * slices.pitch();
  }
  TOMOBATCH_PORTABLE Index ray_cells() const { return Index{view_count} * (columns + kBorders) * rows.pitch(); }
  /// x and y count from the corner of the operand.
  TOMOBATCH_PORTABLE Index voxel_vertical(int x, int y) const {
    return (Index{y + kBefore} * (xs.count + kBorders) + x + kBefore) * slices.pitch();
  }
  TOMOBATCH_PORTABLE Index ray_vertical(int view, int column) const {
    return (Index{view} * (columns + kBorders) + column + kBefore) * rows.pitch();
  }
  /// The length of a ray from one plane of its main axis to the next.
  TOMOBATCH_PORTABLE float step_length(int view, int column, int row) const {
    const Vector3 ray = views[view].ray(column, rows.first + row);
    return static_cast<float>(ray.times(voxel).length() /
                              at_least(at_least(std::abs(ray.x), std::abs(ray.y)), std::abs(ray.z)));
  }
  /// What a ray's weights in the back projection have in common.
  TOMOBATCH_PORTABLE float gain(int view, int column, int row) const {
    if (!interpolates) return step_length(view, column, row);
    const ConeView& own = views[view];
    return static_cast<float>(own.ray(column, rows.first + row).times(voxel).length() / own.distance);
  }
};

/// What an upright vertical of rays takes from one plane of voxels, or one of voxels from one view: two neighbouring
/// verticals of that *line*, at heights that grow evenly with its own.
struct Crossing {
  Split side;
  float height;
  float rise;
  float weight;
};

/// Where a line's verticals lie in an operand.
struct VerticalLine {
  Index start;
  int stride;
};

/// A crossing, with the cells at which its two verticals start.
struct Visit {
  Index first;
  Index second;
  float share;  // of the second
  float height;
  float rise;
  float weight;

  TOMOBATCH_PORTABLE static Visit of(const Crossing& crossing, VerticalLine line) {
    const Index first = line.start + Index{crossing.side.below} * line.stride;
    return {first, first + line.stride, crossing.side.share, crossing.height, crossing.rise, crossing.weight};
  }
};

TOMOBATCH_PORTABLE VerticalLine plane_of(const Geometry& geometry, bool along_y, int plane) {
  const int in_line = geometry.slices.pitch();
  const int in_plane = (geometry.xs.count + kBorders) * in_line;
  const int first = along_y ? geometry.ys.first : geometry.xs.first;
  return {Index{plane - first + kBefore} * (along_y ? in_plane : in_line), along_y ? in_line : in_plane};
}

TOMOBATCH_PORTABLE VerticalLine line_of_view(const Geometry& geometry, int view) {
  return {geometry.ray_vertical(view, -kBefore), geometry.rows.pitch()};
}

/// The rays of one upright detector column, as they cross the planes of their main axis.
class UprightRays {
 public:
  UprightRays() = default;
  TOMOBATCH_PORTABLE UprightRays(const Geometry& geometry, int view, int column) {
    const ConeView& own = geometry.views[view];
    const Vector3 ray = own.ray(column, 0);
    along_y = std::abs(ray.y) >= std::abs(ray.x);
    const double per_plane = 1 / (along_y ? ray.y : ray.x);
    const double to_first_plane = -(along_y ? own.source.y : own.source.x);
    const double slope = (along_y ? ray.x : ray.y) * per_plane;
    const double start = (along_y ? own.source.x : own.source.y) + to_first_plane * slope;
    side_ = {static_cast<float>(start), static_cast<float>(slope)};
    height_ = {static_cast<float>(own.source.z + to_first_plane * per_plane * ray.z),
               static_cast<float>(per_plane * ray.z)};
    rise_ = {static_cast<float>(to_first_plane * per_plane * own.up.z), static_cast<float>(per_plane * own.up.z)};
    width_ = along_y ? geometry.nx : geometry.ny;
    const Heights planes = along_y ? geometry.ys : geometry.xs;
    const bool has_whole_planes = (along_y ? geometry.xs : geometry.ys).count == width_;
    const double first = planes.first;
    const double end = planes.first + (has_whole_planes ? planes.count : 0);
    const double per_slope = 1 / (std::abs(slope) < 1e-12 ? 1e-12 : slope);
    const double one = (-1.5 - start) * per_slope;
    const double other = (width_ + 0.5 - start) * per_slope;
    first_plane = static_cast<int>(at_most(at_least(at_most(one, other), first), end));
    end_plane = static_cast<int>(at_most(at_least(at_least(one, other) + 1, first), end));
  }

  /// Heights are for detector row 0.
  TOMOBATCH_PORTABLE Crossing crossing(int plane) const {
    const auto at = static_cast<float>(plane);
    return {split(side_.at(at), {0, width_}), height_.at(at), rise_.at(at), 1};
  }
  TOMOBATCH_PORTABLE Visit visit(const Geometry& geometry, int plane) const {
    return Visit::of(crossing(plane), plane_of(geometry, along_y, plane));
  }

  bool along_y;
  // The rays pass beside the grid in all other planes.
  int first_plane;
  int end_plane;

 private:
  struct Line {
    float start;
    float slope;
    TOMOBATCH_PORTABLE float at(float plane) const { return fused(plane, slope, start); }
  };

  Line side_;
  Line height_;
  Line rise_;
  int width_;
};

/// A vertical of voxels, counted from the grid's middle.
class Voxels {
 public:
  TOMOBATCH_PORTABLE Voxels(const Geometry& geometry, int x, int y)
      : x_(static_cast<float>(x) - 0.5F * static_cast<float>(geometry.nx - 1)),
        y_(static_cast<float>(y) - 0.5F * static_cast<float>(geometry.ny - 1)),
        bottom_(-0.5F * static_cast<float>(geometry.nz - 1)) {}

  /// Heights are for slice 0. On a detector that is not upright, only `slice` itself lands in these verticals.
  template <class Matrix>
  TOMOBATCH_PORTABLE Crossing crossing(const Matrix& view, int columns, int slice = 0) const {
    const float z = bottom_ + static_cast<float>(slice);
    const auto apply = [&](const float(&row)[4]) { return row[0] * x_ + row[1] * y_ + row[2] * z + row[3]; };
    const float magnification = 1 / apply(view.to_depth);
    return {split(apply(view.to_column) * magnification, {0, columns}), apply(view.to_row) * magnification,
            view.to_row[2] * magnification, magnification * magnification * view.volume_per_area};
  }
  TOMOBATCH_PORTABLE Visit visit(const Geometry& geometry, int view, int slice = 0) const {
    return Visit::of(crossing(geometry.views[view], geometry.columns, slice), line_of_view(geometry, view));
  }

 private:
  float x_;
  float y_;
  float bottom_;
};

TOMOBATCH_PORTABLE float interpolate(const float* first, const float* second, float share, float above) {
  const float low = first[0] + share * (second[0] - first[0]);
  const float high = first[1] + share * (second[1] - first[1]);
  return low + above * (high - low);
}

/// What earlier instalments have summed.
TOMOBATCH_PORTABLE float first_ray_sum(const Geometry& geometry, const RayStep& step, int view, int column, int row) {
  if (geometry.instalment.is_first) return 0;
  return step.integrals[row * geometry.rays + Index{geometry.lines[view]} * geometry.columns + column];
}

TOMOBATCH_PORTABLE float first_voxel_sum(const Geometry& geometry, const VoxelStep& step, int x, int y, int slice) {
  return geometry.instalment.is_first ? 0 : step.volume[(Index{slice} * geometry.ny + y) * geometry.nx + x];
}

/// Of the numbers below `count`, a run that has all for which start + number slope can meet the window.
TOMOBATCH_PORTABLE Interval<int> meeting(float start, float slope, Heights window, int count) {
  const float per_slope = 1 / (std::abs(slope) < 1e-12F ? 1e-12F : slope);
  const float one = (static_cast<float>(window.first) - 1.5F - start) * per_slope;
  const float other = (static_cast<float>(window.first + window.count) + 0.5F - start) * per_slope;
  const auto inside = [&](float number) {
    return static_cast<int>(at_most(at_least(number, 0.0F), static_cast<float>(count)));
  };
  return {inside(at_most(one, other)), inside(at_least(one, other) + 1)};
}

/// A ray of a detector that stands in any way. In each plane of its main axis, it has a place along the other two.
struct AnyRay {
  bool along_y;
  bool along_z;
  float starts[2];  // along x, or y if that is the main axis; and along z, or y
  float slopes[2];

  TOMOBATCH_PORTABLE AnyRay(const Geometry& geometry, int view, int column, int row) {
    const ConeView& own = geometry.views[view];
    const auto at_pixel = [&](const float(&terms)[3]) {
      return fused(static_cast<float>(column), terms[0], fused(static_cast<float>(row), terms[1], terms[2]));
    };
    const float x = at_pixel(own.to_direction[0]);
    const float y = at_pixel(own.to_direction[1]);
    const float z = at_pixel(own.to_direction[2]);
    along_z = std::abs(z) > at_least(std::abs(x), std::abs(y));
    along_y = !along_z && std::abs(y) >= std::abs(x);
    const bool along_x = !along_y && !along_z;
    const float per_plane = 1 / (along_z ? z : along_y ? y : x);
    const auto middle = [](int count) { return 0.5F * static_cast<float>(count - 1); };
    const float to_first_plane = -middle(along_z ? geometry.nz : along_y ? geometry.ny : geometry.nx);
    const float moments[2] = {at_pixel(own.to_moment[along_z ? 1 : 2]), at_pixel(own.to_moment[along_x ? 1 : 0])};
    const float sign = along_y ? 1 : -1;
    slopes[0] = (along_x ? y : x) * per_plane;
    slopes[1] = (along_z ? y : z) * per_plane;
    starts[0] = fused(to_first_plane, slopes[0],
                      fused(sign * moments[0], per_plane, middle(along_x ? geometry.ny : geometry.nx)));
    starts[1] = fused(to_first_plane, slopes[1],
                      fused(-sign * moments[1], per_plane, middle(along_z ? geometry.ny : geometry.nz)));
  }

  TOMOBATCH_PORTABLE float place(int which, int plane) const {
    return fused(static_cast<float>(plane), slopes[which], starts[which]);
  }

  TOMOBATCH_PORTABLE float weight_in(int x, int y, int z) const {
    const int plane = along_z ? z : along_y ? y : x;
    const auto share = [&](int which, int voxel) {
      return at_least(1 - std::abs(place(which, plane) - static_cast<float>(voxel)), 0.0F);
    };
    return share(0, along_z || along_y ? x : y) * share(1, along_z ? y : z);
  }
};

/// Adds such a ray's samples to `sum`.
TOMOBATCH_PORTABLE float sum_any_ray(const Geometry& geometry, const float* volume, int view, int column, int row,
                                     float sum) {
  struct Axis {
    Heights inside;
    Index stride;
  };
  const AnyRay ray(geometry, view, column, geometry.rows.first + row);
  const Axis x{{0, geometry.nx}, geometry.slices.pitch()};
  const Axis y{{0, geometry.ny}, x.stride * (geometry.nx + kBorders)};
  const Axis z{geometry.slices, 1};
  const Axis main = ray.along_z ? z : ray.along_y ? y : x;
  const Axis one = ray.along_z || ray.along_y ? x : y;
  const Axis other = ray.along_z ? y : z;
  const Interval<int> planes = meeting(ray.place(1, main.inside.first), ray.slopes[1], other.inside, main.inside.count);
  for (int plane = planes.low; plane < planes.high; ++plane) {
    const Split a = split(ray.place(0, main.inside.first + plane), one.inside);
    const Split b = split(ray.place(1, main.inside.first + plane), other.inside);
    const float* cell = volume + (plane + kBefore) * main.stride + a.below * one.stride + b.below * other.stride;
    const float first[2] = {cell[0], cell[other.stride]};
    const float second[2] = {cell[one.stride], cell[one.stride + other.stride]};
    sum += interpolate(first, second, a.share, b.share);
  }
  return sum;
}

/// Adds what a voxel interpolates from a detector that stands in any way to `sum`.
TOMOBATCH_PORTABLE float sum_any_voxel(const Geometry& geometry, const float* rays, int x, int y, int slice,
                                       float sum) {
  const Voxels voxels(geometry, x, y);
  for (int view = 0; view < geometry.view_count; ++view) {
    const Visit visit = voxels.visit(geometry, view, geometry.slices.first + slice);
    const Split row = split(visit.height, geometry.rows);
    sum += visit.weight *
           interpolate(rays + visit.first + row.below, rays + visit.second + row.below, visit.share, row.share);
  }
  return sum;
}

/// Takes a ray's step, and gives its residual and its new operand.
struct FinishedRay {
  float residual;
  float operand;
};

template <bool kInInstalments>
TOMOBATCH_PORTABLE FinishedRay finish_ray(const Geometry& geometry, const RayStep& step, int view, int column, int row,
                                          float sum) {
  const Index ray = Index{geometry.lines[view]} * geometry.columns + column;
  const float integral =
      !kInInstalments || geometry.instalment.is_last ? sum * geometry.step_length(view, column, row) : sum;
  if (step.integrals != nullptr) step.integrals[row * geometry.rays + ray] = integral;
  const RayStep::Input input = step.load(row, ray);
  const float residual = RayStep::residual(input, integral);
  return {residual, residual * input.weight * geometry.gain(view, column, row)};
}

/// Takes a voxel's step, and gives its new operand.
TOMOBATCH_PORTABLE float finish_voxel(const Geometry& geometry, const VoxelStep& step, int x, int y, int slice,
                                      float sum) {
  const Index cell = Index{y} * geometry.nx + x;
  float& value = step.volume[Index{slice} * geometry.nx * geometry.ny + cell];
  value = geometry.instalment.is_first ? step.updated(slice, cell, value, sum) : sum;
  return step.mask.keeps(slice, cell) ? value : 0;
}

TOMOBATCH_PORTABLE float loaded_voxel(const Geometry& geometry, Field volume, Field mask, int x, int y, int slice) {
  const Index cell = Index{y} * geometry.xs.count + x;
  return mask.keeps(slice, cell) ? volume.at(slice, cell) : 0;
}

TOMOBATCH_PORTABLE float loaded_ray(const Geometry& geometry, Field rays, Field measured, int view, int column,
                                    int row) {
  const Index ray = Index{geometry.lines[view]} * geometry.columns + column;
  return is_finite(measured.at(row, ray)) ? rays.at(row, ray) * geometry.gain(view, column, row) : 0;
}

}  // namespace tomobatch::cone
