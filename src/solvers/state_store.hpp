#pragma once

#include "solvers/observer.hpp"

namespace tomobatch {

/// Keeps the states of one solve beyond the process. All ranks of its team make the same calls.
class StateStore {
 public:
  virtual ~StateStore() = default;

  virtual bool has_one() const = 0;
  virtual void restore(const SolverState& state) const = 0;

  virtual bool disk_has_room(const SolverState& state) const = 0;
  /// Returns once the state is in the system's cache. Flushing goes on meanwhile.
  virtual void store(const SolverState& state) = 0;
  virtual bool is_flushed() = 0;
  virtual void wait_until_flushed() = 0;
  /// Once the last one is flushed on all ranks.
  virtual void remove_earlier() = 0;
};

}  // namespace tomobatch
