#include "pictures/planes.hpp"

#include <algorithm>

#include "files/interrupt.hpp"

namespace tomobatch {
namespace {

std::array<int, 2> axes_beside(int axis) { return {axis == 0 ? 1 : 0, axis == 2 ? 1 : 2}; }

/// The voxel under each pixel along one axis.
std::vector<Index> voxels_under(Index size, double spacing, double pixel) {
  std::vector<Index> voxels(std::max<Index>(1, std::llround(static_cast<double>(size) * spacing / pixel)));
  for (Index i = 0; i < std::ssize(voxels); ++i) voxels[i] = (2 * i + 1) * size / (2 * std::ssize(voxels));
  return voxels;
}

}  // namespace

PlaneCutter::PlaneCutter(StoredArray array, std::array<double, 3> spacing, Domain domain)
    : reader_(std::move(array)), spacing_(spacing), domain_(domain) {
  if (domain == Domain::projections) spacing_[2] = spacing_[0];
}

double PlaneCutter::pixel_for(const std::vector<int>& axes, Index most) const {
  double finest = INFINITY;
  double longest = 0;
  for (const int across : axes) {
    for (const int axis : axes_beside(across)) {
      finest = std::min(finest, spacing_[axis]);
      longest = std::max(longest, static_cast<double>(array().sizes[axis]) * spacing_[axis]);
    }
  }
  return std::max(finest, longest / static_cast<double>(most));
}

Plane PlaneCutter::cut(int axis, Index index, Component component, double pixel) {
  const auto [right, down] = axes_beside(axis);
  const std::vector<Index> columns = voxels_under(array().sizes[right], spacing_[right], pixel);
  const std::vector<Index> lines = voxels_under(array().sizes[down], spacing_[down], pixel);
  const Index stored = channels_of(array().pixel);
  const bool in_colour = is_colour(array().pixel) && !component.channel;
  Plane plane{std::ssize(columns), std::ssize(lines), in_colour ? stored : 1};
  plane.values.resize(plane.width * plane.height * plane.channels);

  std::vector<float> line;
  for (Index y = 0; y < plane.height; ++y) {
    throw_if_stopped();
    if (y == 0 || lines[y] != lines[y - 1]) {
      std::array<Index, 3> first{};
      first[axis] = index;
      first[down] = lines[y];
      line = right == 0 ? reader_.read(component.volume, first, array().sizes[0])
                        : std::vector<float>(array().sizes[1] * stored);
      for (Index x = 0; right != 0 && x < plane.width; ++x) {
        if (x > 0 && columns[x] == columns[x - 1]) continue;
        first[right] = columns[x];
        std::ranges::copy(reader_.read(component.volume, first, 1), &line[columns[x] * stored]);
      }
    }
    const Index top_down = down == 2 && domain_ == Domain::volume ? plane.height - 1 - y : y;
    for (Index x = 0; x < plane.width; ++x) {
      const float* voxel = &line[columns[x] * stored];
      float* target = &plane.values[(top_down * plane.width + x) * plane.channels];
      std::copy_n(voxel + component.channel.value_or(0), plane.channels, target);
      if (array().pixel == Pixel::complex && !component.channel) *target = std::hypot(voxel[0], voxel[1]);
    }
  }
  return plane;
}

std::vector<Plane> PlaneCutter::middle_planes(Component component, Index most) {
  std::vector<int> axes{2, 1, 0};
  if (const auto flat = std::ranges::find_if(axes, [&](int axis) { return array().sizes[axis] == 1; });
      flat != axes.end())
    axes = {*flat};
  std::vector<Plane> planes;
  planes.reserve(axes.size());
  for (const int axis : axes) planes.push_back(cut(axis, array().sizes[axis] / 2, component, pixel_for(axes, most)));
  return planes;
}

}  // namespace tomobatch
