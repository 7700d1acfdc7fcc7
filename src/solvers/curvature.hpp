#pragma once

#include "partition/operator.hpp"

namespace tomobatch {

/// Of A' A with all rays and voxels, so that it is the same for all slices.
struct Curvature {
  double largest_sum;  // of a row
  double bound;        // of its eigenvalues; about a fifth less
};

/// `width` is the grid's. Both volumes must be zero, and `probe` is so again afterwards.
Curvature curvature_of(Operator& system_matrix, double width, const Array& probe, const Array& image);

}  // namespace tomobatch
