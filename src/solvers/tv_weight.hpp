#pragma once

#include "solvers/tv_iteration.hpp"

namespace tomobatch {

/// TV's weight, and how it was chosen.
struct TvWeight {
  struct Trial {
    double weight;
    double miss;  // in the views that were held out
  };
  static constexpr Index kMostTrials = 20;

  double value = 0;
  std::vector<Trial> trials;  // by rising weight; none if the value was given

  /// To store or to send it.
  std::vector<double> numbers() const {
    std::vector<double> all{value};
    for (const Trial& trial : trials) all.insert(all.end(), {trial.weight, trial.miss});
    return all;
  }
  static TvWeight of(std::span<const double> numbers) {
    TvWeight weight{numbers[0]};
    for (std::size_t i = 1; i < numbers.size(); i += 2) weight.trials.push_back({numbers[i], numbers[i + 1]});
    return weight;
  }

  void scale(double factor) {
    value *= factor;
    for (Trial& trial : trials) trial.weight *= factor;
  }
};

/// Solves one system without every eighth view for weights an octave apart, each from the last one's result, and
/// chooses by how well they predict those views. There must be two views. Beside
/// solve_tv's arrays it takes a volume, a scan, and one more detector row. Gives zero if the measurements say nothing.
TvWeight choose_tv_weight(Operator& system_matrix, const TvShape& shape, const Array& measured, Values mask, Values min,
                          Values max);

}  // namespace tomobatch
