#include "solvers/sirt.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "backend/slabs.hpp"

namespace tomobatch {
namespace {

/// The range of a bound in each system.
std::vector<Summary> ranges_of(const Operator& system_matrix, const Values& bound, Extent extent, Index systems) {
  if (bound.array() != nullptr) return system_matrix.summarize(*bound.array(), systems);
  const Field field = bound.field();
  if (bound.is_uniform()) return std::vector<Summary>(systems, {field.constant, field.constant, 0, 0, 1});
  const SlabView values{const_cast<float*>(field.values), extent};
  if (field.differs_by_slice()) return summarize_systems(system_matrix.device(), values, systems);
  return std::vector(systems, summarize_all(system_matrix.device(), values.slices({0, 1})));
}

/// Steps of the golden ratio, so that each subset lies far from those just before it.
std::vector<int> visiting_order(int subsets) {
  std::vector<int> by_phase(subsets);
  std::iota(by_phase.begin(), by_phase.end(), 0);
  std::ranges::sort(by_phase, {}, [](int turn) { return std::fmod(turn * std::numbers::phi, 1.0); });
  std::vector<int> order(subsets);
  for (int subset = 0; subset < subsets; ++subset) order[by_phase[subset]] = subset;
  return order;
}

Array copy_of_volume(Operator& system_matrix, const Array& volume, Index systems) {
  Array copy = system_matrix.make(Domain::volume, systems);
  system_matrix.each([&](SlabView to, Field from) { system_matrix.device().apply(to, ops::Assign{from}); },
                     overwritten(copy), volume);
  return copy;
}

void extrapolate(const Operator& system_matrix, const SirtProblem& problem, const Array& previous,
                 const Convergence& convergence) {
  Device& device = system_matrix.device();
  const auto go_ahead = [&](SlabView volume, SlabView last, Field min, Field max) {
    const Buffer<float> shares = upload_by_slice(device, convergence.momentum_shares(), volume.extent);
    device.apply(volume,
                 ops::Extrapolate{last.values, volume.extent.cells(), shares.get(), min, max, convergence.finished()});
  };
  system_matrix.each(go_ahead, updated(problem.volume), updated(previous), problem.min, problem.max);
}

}  // namespace

std::vector<double> magnitudes_of(const Operator& system_matrix, const SirtProblem& problem,
                                  const std::vector<Summary>& measured) {
  const Index systems = std::ssize(measured);
  const std::vector<Summary> start = system_matrix.summarize(problem.volume, systems);
  const std::vector<Summary> min = ranges_of(system_matrix, problem.min, problem.volume.extent(), systems);
  const std::vector<Summary> max = ranges_of(system_matrix, problem.max, problem.volume.extent(), systems);
  const double shortest = kShortestRay * system_matrix.scan().voxel_size;
  std::vector<double> magnitudes;
  for (Index system = 0; system < systems; ++system) {
    const double from_rays = std::min<double>(measured[system].magnitude() / shortest, FLT_MAX);
    magnitudes.push_back(
        std::max({static_cast<float>(from_rays), start[system].magnitude(), min[system].max, -max[system].min}));
  }
  return magnitudes;
}

void solve_sirt(Operator& system_matrix, const SirtSetup& setup, const SirtProblem& problem, SirtWeights& weights,
                Observer& observer, SolveReport& report) {
  const Array& volume = problem.volume;
  const Index systems = system_matrix.scan().systems_in(volume.extent().slices);
  const std::vector<Summary> measured = system_matrix.summarize(problem.measured, systems);
  std::vector<double> magnitudes = magnitudes_of(system_matrix, problem, measured);
  const Array previous = setup.momentum ? copy_of_volume(system_matrix, volume, systems) : Array();
  Convergence convergence(system_matrix.device(), setup.tolerance, measured);

  const SolverState state{{&volume, &previous}, convergence.norms(), magnitudes};
  observer.begin(state);
  convergence.replay();

  const auto projection = system_matrix.open(std::vector<float>(magnitudes.begin(), magnitudes.end()));
  const std::vector<int> order = visiting_order(setup.projector.subsets);
  projection->load_volume(volume, problem.mask);
  while (convergence.passes() <= setup.iterations && !convergence.all_finished()) {
    // The pass after the last iteration only measures the residual.
    const bool iterates = convergence.passes() < setup.iterations;
    if (setup.momentum && iterates && convergence.passes() > 0) {
      extrapolate(system_matrix, problem, previous, convergence);
      projection->load_volume(volume, problem.mask);
    }
    for (const int subset : order) {
      system_matrix.device().stop().check();
      convergence.add_squares(projection->forward(subset, {.measured = problem.measured, .weight = weights.of_rays()}));
      if (subset == order.back()) convergence.close_pass();
      if (!iterates || convergence.all_finished()) continue;
      projection->backward(
          subset, {volume, weights.of_voxels(subset), problem.mask, problem.min, problem.max, convergence.finished()});
    }
    if (iterates) observer.advance(systems);
    observer.pause(state);
  }
  convergence.append_to(report, setup.iterations);
}

}  // namespace tomobatch
