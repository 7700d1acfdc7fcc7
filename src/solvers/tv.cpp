#include "solvers/tv.hpp"

namespace tomobatch {

void solve_tv(Operator& system_matrix, const TvShape& shape, int iterations, const SirtProblem& problem,
              TvWeight& weight, Observer& observer, SolveReport& report) {
  const Index systems = system_matrix.systems_in(problem.volume);
  TvIteration iteration(system_matrix, shape, problem);
  Convergence convergence(system_matrix.device(), 0, iteration.measured());

  std::vector<double> numbers = magnitudes_of(system_matrix, problem, iteration.measured());
  std::ranges::copy(weight.numbers(), std::back_inserter(numbers));
  const SolverState state{iteration.arrays(), convergence.norms(), numbers};
  observer.begin(state);
  convergence.replay();
  weight = TvWeight::of(std::span(numbers).subspan(systems));

  iteration.open(std::span(numbers).first(systems));
  iteration.set_weight(weight.value);
  while (convergence.passes() <= iterations) {
    // The pass after the last iteration only measures the residual.
    const bool iterates = convergence.passes() < iterations;
    const double progress = static_cast<double>(convergence.passes()) / std::max(1, iterations);
    convergence.add_pass(iterates ? iteration.step(convergence.passes(), progress) : iteration.squared_misfits());
    if (iterates) observer.advance(systems);
    observer.pause(state);
  }
  convergence.append_to(report, iterations);
  // The residual is only part of what is minimized, and may rightly rise.
  std::fill(report.diverged.end() - systems, report.diverged.end(), false);
}

}  // namespace tomobatch
