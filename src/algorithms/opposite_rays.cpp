#include "algorithms/opposite_rays.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

Index turning_bin(Index columns) { return ceil_div<Index>(columns, 128); }
int turning_step(Index lines) { return static_cast<int>(ceil_div<Index>(lines, 400)); }

/// The mean squared difference of opposite rays, over what unrelated ones would give. `way` is 1, or -1 if the angles
/// are negated. NaN if too few have an opposite.
double opposite_mismatch(const Scan& scan, const Arc& arc, const ViewsAlongArc& views,
                         const std::vector<double>& values, double center, int way) {
  const Index bin = turning_bin(scan.columns);
  const Index width = scan.columns / bin;
  const int step = turning_step(std::ssize(scan.angles));
  const Index lines = std::ssize(values) / width;
  Summary all;
  double differences = 0;
  for (Index column = 0; column < width; ++column) {
    const double offset = (static_cast<double>(column) + 0.5) * static_cast<double>(bin) - 0.5 - center;
    const double mirrored = static_cast<double>(column) - 2 * offset / static_cast<double>(bin);
    if (!(mirrored >= 0 && mirrored < static_cast<double>(width - 1))) continue;
    const double turn = opposite_angle(scan, 0, way * offset);
    const auto in_line = [&](int line) {
      const double* left = &values[line / step * width + static_cast<Index>(mirrored)];
      return std::lerp(left[0], left[1], mirrored - std::floor(mirrored));
    };
    for (Index line = 0; line < lines; line += ceil_div<Index>(lines, 48)) {
      const auto [first, second, share] = views.at(arc.place_of(scan.angles[line * step] + turn));
      const double own = values[line * width + column];
      const double opposite = std::lerp(in_line(first), in_line(second), share);
      if (share < 0 || share > 1 || !std::isfinite(own - opposite)) continue;
      differences += (own - opposite) * (own - opposite);
      all.merge({.sum = own + opposite, .squares = own * own + opposite * opposite, .count = 2});
    }
  }
  constexpr Index kLeastRays = 200;
  return all.count < kLeastRays ? NAN
                                : differences / (all.squares - all.sum * all.sum / static_cast<double>(all.count));
}

}  // namespace

ViewsAlongArc::ViewsAlongArc(const Scan& scan, const Arc& arc, int step) {
  for (int line = 0; line < std::ssize(scan.angles); line += step) {
    // Repeated views would leave no slope to continue along.
    const double place = arc.place_of(scan.angles[line]);
    const auto near = lines_.lower_bound(place - 1e-6);
    if (near == lines_.end() || near->first > place + 1e-6) lines_[place] = line;
  }
}

ViewsAlongArc::Between ViewsAlongArc::at(double place) const {
  if (lines_.size() == 1) return {lines_.begin()->second, lines_.begin()->second, NAN};
  auto second = lines_.upper_bound(place);
  if (second == lines_.begin()) ++second;
  if (second == lines_.end()) --second;
  const auto first = std::prev(second);
  return {first->second, second->second, static_cast<float>((place - first->first) / (second->first - first->first))};
}

std::vector<double> turning_evidence(Device& device, const SlabView& sinogram) {
  const auto [columns, lines, slices] = sinogram.extent;
  const std::vector<float> values = device.download(sinogram.values, sinogram.extent.cells());
  std::vector<double> reduced;
  for (Index line = 0; line < lines; line += turning_step(lines))
    append_binned(std::span(values).subspan(line * columns, columns), turning_bin(columns), reduced);
  return reduced;
}

bool turns_the_other_way(const Scan& scan, const std::vector<double>& evidence, bool was_found) {
  const Arc arc(scan.angles);
  const ViewsAlongArc views(scan, arc, turning_step(std::ssize(scan.angles)));
  const auto best = [&](int way, int reach) {
    double least = NAN;
    for (int half = -reach; half <= reach; ++half) {
      const double center = scan.center + 0.5 * static_cast<double>(half * turning_bin(scan.columns));
      least = std::fmin(least, opposite_mismatch(scan, arc, views, evidence, center, way));
    }
    return least;
  };
  if (!was_found && !(best(1, 0) > best(-1, 0))) return false;
  const double negated = best(-1, was_found ? 24 : 4);
  // A wrong centre must not pass for it.
  return negated < 0.1 && best(1, 0) > 1.6 * negated && best(1, 24) > 1.6 * negated + 2e-4;
}

}  // namespace tomobatch
