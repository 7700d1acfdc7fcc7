#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/extent.hpp"

namespace tomobatch {

/// The 3-D Shepp-Logan head with Toft's higher contrasts (0 to 1), stretched to fill a grid.
class Phantom {
 public:
  explicit Phantom(Extent size);

  /// Samples slice `z` at the centres of its voxels, [y][x].
  void draw_slice(Index z, std::span<float> voxels) const;
  /// The exact line integrals through slice `z` at one angle (radians), for centred columns of the voxels' pitch.
  void project_slice(Index z, double angle, std::span<float> columns) const;

 private:
  /// In a square from -1 to 1.
  struct Ellipse {
    double value;
    double x;
    double y;
    double half_x;
    double half_y;
    double turn;
  };

  std::vector<Ellipse> cut(Index z) const;

  Extent size_;
};

}  // namespace tomobatch
