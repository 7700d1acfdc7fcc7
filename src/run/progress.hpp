#pragma once

#include <span>

#include "core/stopwatch.hpp"
#include "plan/batch.hpp"
#include "run/messages.hpp"

namespace tomobatch {

/// A bar with the time left on a terminal, and a plain line now and then in a log.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(double total_work) : total_work_(total_work) {}
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void update(std::span<const Usage> ranks, const Batch& batch);

 private:
  double total_work_;
  Stopwatch running_;
  Stopwatch since_shown_;
  double share_shown_ = 0;
};

/// The closing lines of a run: what was done and what failed, where the time went, and the speed.
void print_summary(const Batch& batch, Index skipped, std::span<const Usage> ranks, const Machine& machine,
                   const char* solver, double seconds);

}  // namespace tomobatch
