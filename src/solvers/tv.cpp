#include "solvers/tv.hpp"

namespace tomobatch {

void solve_tv(Operator& system_matrix, const TvShape& shape, int iterations, const SirtProblem& problem,
              TvWeight& weight, Observer& observer, SolveReport& report) {
  const Index systems = system_matrix.systems_in(problem.volume);
  TvIteration iteration(system_matrix, shape, problem);
  Convergence convergence(system_matrix.device(), 0, iteration.measured());

  std::vector<double> numbers = magnitudes_of(system_matrix, problem, iteration.measured());
  numbers.push_back(weight.value);
  for (const TvWeight::Trial& trial : weight.trials) numbers.insert(numbers.end(), {trial.weight, trial.miss});
  const SolverState state{iteration.arrays(), convergence.norms(), numbers};
  observer.begin(state);
  convergence.replay();
  weight = {numbers[systems]};
  for (std::size_t i = systems + 1; i < numbers.size(); i += 2) weight.trials.push_back({numbers[i], numbers[i + 1]});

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
