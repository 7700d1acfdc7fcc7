#pragma once

#include "core/stopwatch.hpp"
#include "stages/common/run_context.hpp"

namespace tomobatch {

/// Reports a solve's progress. Where all slices are one system no slab is done before the end, so it also keeps
/// checkpoints.
///
/// A request to stop waits for the end of the pass, and a checkpoint, only if there are passes that none has yet. So
/// a pass that takes longer than checkpoint_seconds is dropped at once.
class SolveObserver final : public Observer {
 public:
  SolveObserver(RunContext& context, bool is_one_system, Piece& piece, Team& team, Index systems, int iterations);
  ~SolveObserver() override;

  /// If so, the solve's start is of no account.
  bool resumes() const { return checkpoints_ && checkpoints_->has_one(); }
  /// That an earlier run has taken.
  int earlier_iterations() const { return earlier_iterations_; }

  void begin(const SolverState& state) override;
  void advance(Index systems) override;
  void pause(const SolverState& state) override;

 private:
  void store(const SolverState& state);

  RunContext& context_;
  Piece& piece_;
  Team& team_;
  Index systems_;
  int iterations_;
  int earlier_iterations_ = 0;
  Index advances_ = 0;
  std::unique_ptr<StateStore> checkpoints_;
  Stopwatch since_stored_;
  double storing_seconds_ = 0;
};

}  // namespace tomobatch
