#include "stages/common/run_context.hpp"

namespace tomobatch {

SlabSirt& RunContext::solver_for(const SirtSetup& setup) {
  if (!solver || solver->setup() != setup) {
    solver.reset();
    solver = std::make_unique<SlabSirt>(device, setup);
  }
  projector_name = solver->projector_name();
  return *solver;
}

const Fbp& RunContext::fbp_for(const FbpSetup& setup) {
  if (!fbp || fbp->setup() != setup) {
    fbp.reset();
    fbp = std::make_unique<Fbp>(device, setup);
  }
  return *fbp;
}

}  // namespace tomobatch
