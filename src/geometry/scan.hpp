#pragma once

#include <vector>

#include "core/extent.hpp"
#include "geometry/view.hpp"

namespace tomobatch {

enum class Beam { parallel, fan };

/// The geometry that all slices share, in the terms of docs/geometry.md.
struct Scan {
  Beam beam = Beam::parallel;
  std::vector<double> angles;  // radians, in the order of the data
  int columns = 0;
  double center = 0;
  double pixel_size = 1;
  double source_to_axis = 0;
  double source_to_detector = 0;
  int nx = 0;
  int ny = 0;
  double voxel_size = 1;

  Extent ray_extent(Index slices) const { return {columns, static_cast<Index>(angles.size()), slices}; }
  Extent volume_extent(Index slices) const { return {nx, ny, slices}; }
  /// Voxel updates in one projection of one slice, the unit of GUPS.
  double updates() const { return static_cast<double>(nx) * ny * static_cast<double>(angles.size()); }
  bool operator==(const Scan&) const = default;
};

/// An n x n grid seen by n columns of the same pitch, from evenly spaced angles over 180 degrees.
Scan standard_scan(int n, int angles);

/// The same scan with each detector column cut into `factor` narrow ones.
Scan supersampled(Scan scan, int factor);

/// Views that are projected together, sorted by angle so that neighbours see nearly the same voxels.
struct Subset {
  std::vector<View> views;
  std::vector<int> lines;      // where each view stands in a sinogram
  std::vector<double> angles;  // radians from 0 to 2 pi
};

/// Lowers the scan to views and deals them out in turn to `count` subsets.
std::vector<Subset> make_subsets(const Scan& scan, int count);

}  // namespace tomobatch
