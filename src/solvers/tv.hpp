#pragma once

#include "solvers/tv_weight.hpp"

namespace tomobatch {

/// Minimizes |A (m x) - b|^2 / 2 + weight TV(x) within the bounds, as docs/geometry.md defines it. Adds each system to
/// the report, but for its count of measurements that are not finite. A state that the observer puts back brings its
/// own weight, which then replaces `weight`.
void solve_tv(Operator& system_matrix, const TvShape& shape, int iterations, const SirtProblem& problem,
              TvWeight& weight, Observer& observer, SolveReport& report);

/// How many volumes it holds beside its problem.
inline int tv_volumes(const TvShape& shape) { return shape.couples_slices() ? 5 : 4; }
/// Beside its arrays: a slice for the differences along z, and a row for those of the search.
inline std::size_t tv_spare_bytes(const Scan& scan) {
  return scan.volume_extent(1).with_slices(1).bytes() + scan.ray_extent(1).with_slices(1).bytes() +
         2 * scan.angles.size() * sizeof(Summary);
}

}  // namespace tomobatch
