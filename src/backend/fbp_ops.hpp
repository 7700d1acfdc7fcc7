#pragma once

#include "backend/scan_ops.hpp"
#include "geometry/cone.hpp"

// What FBP does to its lines before and after their convolution.

namespace tomobatch::ops {

/// Where the lines of a slab stand in a scan.
struct ScanLines {
  const int* lines;       // none if the slab has all, in order
  const ConeView* views;  // of the scan's lines; none unless it is a cone
  Vector3 voxel;
  Index first_row;

  TOMOBATCH_PORTABLE int line_of(const Voxel& at) const { return lines != nullptr ? lines[at.line] : at.line; }

  /// Between a cone's ray and the detector's normal.
  TOMOBATCH_PORTABLE float cosine(const Voxel& at, int column) const {
    if (views == nullptr) return 1;
    const ConeView& view = views[line_of(at)];
    const Vector3 ray = view.ray(column, static_cast<double>(first_row + at.slice)).times(voxel);
    return 1 / std::sqrt(static_cast<float>(ray.dot(ray) / (view.distance * view.distance)));
  }
};

/// Weighs the measured lines, and continues each with its last values, which fade over `pad` columns.
struct WeighLines {
  BridgeGaps measured;
  bool has_all_lines;  // or else those of the slab alone
  ScanLines places;
  const float* weights;  // a sinogram
  int pad;

  /// So many columns beside the detector.
  TOMOBATCH_PORTABLE static float fading(int columns, int pad) {
    const float out = static_cast<float>(columns) / static_cast<float>(pad + 1);
    return 1 - out * out * (3 - 2 * out);
  }

  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float /*old*/) const {
    const int columns = static_cast<int>(measured.source.extent.columns);
    const int column = at_most(at_least(at.column - pad, 0), columns - 1);
    const int line = places.line_of(at);
    const float value = measured({at.slice, has_all_lines ? line : at.line, column}, 0) *
                        load_constant(weights + Index{line} * columns + column) * places.cosine(at, column);
    if (at.column - pad == column) return value;
    return value * fading(std::abs(at.column - pad - column), pad);
  }
};

struct WeighByCosine {
  ScanLines places;
  TOMOBATCH_PORTABLE float operator()(const Voxel& at, float value) const {
    return value * places.cosine(at, at.column);
  }
};

}  // namespace tomobatch::ops
