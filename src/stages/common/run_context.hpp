#pragma once

#include "solvers/fbp.hpp"
#include "solvers/slab_sirt.hpp"
#include "stages/common/piece.hpp"

namespace tomobatch {

constexpr int kUsualCheckpointSeconds = 30;

/// What a rank keeps from slab to slab.
struct RunContext {
  Device& device;
  double checkpoint_seconds;
  std::function<void(double share)> report_progress;  // of the running solve
  /// Asks for device memory beyond the plan, until the running task has been computed.
  std::function<bool(std::size_t bytes)> borrow = [](std::size_t /*bytes*/) { return false; };
  std::unique_ptr<SlabSirt> solver;
  std::unique_ptr<Fbp> fbp;
  std::map<std::string, Tally> references;  // the histograms of files to match
  std::string projector_name;
  double solver_seconds = 0;
  double updates = 0;

  SlabSirt& solver_for(const SirtSetup& setup);
  const Fbp& fbp_for(const FbpSetup& setup);
  /// Frees what stages have kept on the device.
  void forget_solvers() {
    solver.reset();
    fbp.reset();
  }
};

}  // namespace tomobatch
