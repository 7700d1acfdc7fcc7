#include "algorithms/phantom.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tomobatch {
namespace {

/// In a cube from -1 to 1.
struct Ellipsoid {
  double value;
  std::array<double, 3> centre;
  std::array<double, 3> half_axes;
  double degrees_about_z;
};

constexpr std::array<Ellipsoid, 10> kHead{{
    {1.0, {0, 0, 0}, {0.69, 0.92, 0.81}, 0},
    {-0.8, {0, -0.0184, 0}, {0.6624, 0.874, 0.78}, 0},
    {-0.2, {0.22, 0, 0}, {0.11, 0.31, 0.22}, -18},
    {-0.2, {-0.22, 0, 0}, {0.16, 0.41, 0.28}, 18},
    {0.1, {0, 0.35, -0.15}, {0.21, 0.25, 0.41}, 0},
    {0.1, {0, 0.1, 0.25}, {0.046, 0.046, 0.05}, 0},
    {0.1, {0, -0.1, 0.25}, {0.046, 0.046, 0.05}, 0},
    {0.1, {-0.08, -0.605, 0}, {0.046, 0.023, 0.05}, 0},
    {0.1, {0, -0.606, 0}, {0.023, 0.023, 0.02}, 0},
    {0.1, {0.06, -0.605, 0}, {0.023, 0.046, 0.02}, 0},
}};

double from_centre(Index index, Index count) {
  return static_cast<double>(index) - 0.5 * static_cast<double>(count - 1);
}
double square(double value) { return value * value; }

}  // namespace

Phantom::Phantom(Extent size) : size_(size) {}

std::vector<Phantom::Ellipse> Phantom::cut(Index z) const {
  const double height = 2 * from_centre(z, size_.slices) / static_cast<double>(size_.slices);
  std::vector<Ellipse> ellipses;
  for (const Ellipsoid& part : kHead) {
    const double left = 1 - square((height - part.centre[2]) / part.half_axes[2]);
    if (left <= 0) continue;
    ellipses.push_back({part.value, part.centre[0], part.centre[1], part.half_axes[0] * std::sqrt(left),
                        part.half_axes[1] * std::sqrt(left), part.degrees_about_z * std::numbers::pi / 180});
  }
  return ellipses;
}

void Phantom::draw_slice(Index z, std::span<float> voxels) const {
  std::vector<double> sums(voxels.size());
  for (const Ellipse& ellipse : cut(z)) {
    const double cosine = std::cos(ellipse.turn);
    const double sine = std::sin(ellipse.turn);
    for (Index j = 0; j < size_.lines; ++j) {
      const double y = 2 * from_centre(j, size_.lines) / static_cast<double>(size_.lines) - ellipse.y;
      if (std::abs(y) > std::max(ellipse.half_x, ellipse.half_y)) continue;
      for (Index i = 0; i < size_.columns; ++i) {
        const double x = 2 * from_centre(i, size_.columns) / static_cast<double>(size_.columns) - ellipse.x;
        const double radius =
            square((x * cosine + y * sine) / ellipse.half_x) + square((y * cosine - x * sine) / ellipse.half_y);
        sums[j * size_.columns + i] += radius <= 1 ? ellipse.value : 0;
      }
    }
  }
  // 1 - 0.8 - 0.2 is to be zero, not a rounding error below it.
  std::ranges::transform(sums, voxels.begin(), [](double sum) { return static_cast<float>(std::max(sum, 0.0)); });
}

void Phantom::project_slice(Index z, double angle, std::span<float> columns) const {
  // A ray at offset t (in voxels) is the line n . p = t in the cube.
  const double voxels_per_x = 0.5 * static_cast<double>(size_.columns);
  const double voxels_per_y = 0.5 * static_cast<double>(size_.lines);
  const double normal_x = voxels_per_x * std::cos(angle);
  const double normal_y = voxels_per_y * std::sin(angle);
  std::ranges::fill(columns, 0);
  for (const Ellipse& ellipse : cut(z)) {
    const double cosine = std::cos(ellipse.turn);
    const double sine = std::sin(ellipse.turn);
    const double reach_squared = square(ellipse.half_x * (normal_x * cosine + normal_y * sine)) +
                                 square(ellipse.half_y * (normal_y * cosine - normal_x * sine));
    const double gain =
        2 * ellipse.value * ellipse.half_x * ellipse.half_y * voxels_per_x * voxels_per_y / reach_squared;
    const double middle = normal_x * ellipse.x + normal_y * ellipse.y;
    for (Index d = 0; d < std::ssize(columns); ++d) {
      const double inside = reach_squared - square(from_centre(d, std::ssize(columns)) - middle);
      if (inside > 0) columns[d] += static_cast<float>(gain * std::sqrt(inside));
    }
  }
}

}  // namespace tomobatch
