#pragma once

#include <vector>

#include "partition/array.hpp"

namespace tomobatch {

/// All that a solve of a single system needs to go on from the end of a pass with the same bits.
struct SolverState {
  std::vector<const Array*> arrays;
  std::vector<float>& norms;     // of the residuals so far
  std::vector<double>& numbers;  // of the solver's own

  /// Over all ranks.
  std::uint64_t bytes() const {
    std::uint64_t all = 0;
    for (const Array* array : arrays) all += array->extent().bytes();
    return all;
  }
};

/// Follows a solve, and knows nothing of what it solves. In a team, every rank's gets the same calls.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Before the first pass. It may put back a state that it has stored.
  virtual void begin(const SolverState& /*state*/) {}
  /// So many systems have taken an iteration.
  virtual void advance(Index /*systems*/) {}
  /// Between two passes, and after the last. It may store the state.
  virtual void pause(const SolverState& /*state*/) {}
};

}  // namespace tomobatch
