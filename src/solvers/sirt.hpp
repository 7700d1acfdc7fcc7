#pragma once

#include "solvers/convergence.hpp"
#include "solvers/observer.hpp"
#include "solvers/sirt_weights.hpp"

namespace tomobatch {

struct SirtSetup {
  ProjectorSetup projector;
  int supersampling = 1;
  int iterations = 100;
  float relaxation = 1;
  bool momentum = false;
  double tolerance = 0;         // see Convergence
  bool blends_overlap = false;  // weighs the rays by overlap_weights

  bool operator==(const SirtSetup&) const = default;
};

struct SirtProblem {
  const Array& measured;  // a ray that is not finite takes no part
  const Array& volume;    // the start, which is finite, and then the result
  Values mask = Field::uniform(1);
  Values min = Field::uniform(-INFINITY);
  Values max = Field::uniform(INFINITY);
};

/// Bounds each system's volume and weighted residual. The shortest ray decides, unless the start or a bound is larger.
std::vector<double> magnitudes_of(const Operator& system_matrix, const SirtProblem& problem,
                                  const std::vector<Summary>& measured);

/// x <- clamp(x + C A' R (b - A (m x))), as docs/geometry.md defines it. Adds each system to the report, but for its
/// count of measurements that are not finite.
void solve_sirt(Operator& system_matrix, const SirtSetup& setup, const SirtProblem& problem, SirtWeights& weights,
                Observer& observer, SolveReport& report);

}  // namespace tomobatch
