#include "solvers/tv_weight.hpp"

#include <algorithm>

#include "backend/slabs.hpp"

namespace tomobatch {
namespace {

// Of the unit weight:
constexpr double kFirstWeight = 1.0 / 64;  // more than nearly any scan wants
constexpr double kLargestWeight = 0.75;

/// Every eighth, as far from the grid's axes as can be. Objects often have straight edges along those, which only one
/// view sees, and no weight can predict.
std::vector<int> held_views(const Scan& scan) {
  constexpr int kOneIn = 8;
  const auto clearance = [](const Subset& views) {
    double least = 1;
    for (const double angle : views.angles) least = std::min(least, std::abs(std::sin(2 * angle)));
    return std::round(1e6 * least);  // so that rounding decides no tie
  };
  const int sets = std::min(kOneIn, static_cast<int>(scan.angles.size()));
  return std::ranges::max(make_subsets(scan, sets), {}, clearance).lines;
}

/// The mean square of some views' residuals, weighed by frequency much as FBP's ramp does. That makes it one of the
/// image's error, where the plain one would hardly see noise.
struct RampedSquares {
  Summary values;
  Summary steps;  // from column to column

  void merge(const RampedSquares& other) {
    values.merge(other.values);
    steps.merge(other.steps);
  }
  double mean() const { return (0.1 * values.squares + 0.25 * steps.squares) / std::max<double>(1, values.count); }
};

struct Outcome {
  double weight;
  double held;  // RampedSquares
  double fitted;

  /// The share of the held views' error that the others do not have.
  double surprise() const { return held > fitted ? 1 - fitted / held : 0; }
};

/// The smaller the weight and the wider the grid, the longer a solve takes to forget the last. One that is cut short
/// lags behind its weight, and makes a smaller one look better.
int settling_steps(const Scan& scan, double share_of_unit_weight) {
  constexpr int kNarrowGrid = 150;
  constexpr int kMostSteps = 150;
  const auto on_narrow_grid = static_cast<int>(std::clamp(2 / std::sqrt(share_of_unit_weight), 20.0, 100.0));
  return std::min(kMostSteps, on_narrow_grid * std::max(1, std::max(scan.nx, scan.ny) / kNarrowGrid));
}

/// Solves without the held views, each time from the last result.
class HeldOutSolve {
 public:
  HeldOutSolve(Operator& system_matrix, const TvShape& shape, const Array& measured, Values mask, Values min,
               Values max)
      : operator_(system_matrix),
        device_(system_matrix.device()),
        measured_(measured),
        factors_(factors_of_views(system_matrix.scan())),
        rays_(system_matrix.make(Domain::projections, 1)),
        volume_(system_matrix.make(Domain::volume, 1)),
        problem_{without_held_views(), volume_, mask, min, max},
        iteration_(system_matrix, shape, problem_) {
    iteration_.open(magnitudes_of(system_matrix, problem_, iteration_.measured()));
  }

  double unit_weight() const { return iteration_.unit_weight(0); }

  Outcome try_weight(double weight) {
    const int steps = (is_warm_ ? 1 : 2) * settling_steps(operator_.scan(), weight / unit_weight());
    const int earlier = std::exchange(is_warm_, true) ? 20 : 0;
    iteration_.set_weight(weight);
    for (int step = 0; step < steps; ++step) iteration_.step(earlier + step);

    iteration_.project(rays_);
    const std::array<RampedSquares, 2> squares = residuals();
    without_held_views();
    return {weight, squares[1].mean(), squares[0].mean()};
  }

 private:
  static std::vector<float> factors_of_views(const Scan& scan) {
    std::vector<float> factors(scan.angles.size(), 1);
    for (const int line : held_views(scan)) factors[line] = NAN;
    return factors;
  }

  std::vector<float> factors_in(const Staged& rays) const {
    std::vector<float> own = rays.lines.empty() ? factors_ : std::vector<float>();
    for (const int line : rays.lines) own.push_back(factors_[line]);
    return own;
  }

  const Array& without_held_views() const {
    const auto drop = [&](const Staged& rays, Field measured) {
      device_.apply(rays, ops::Decode<float>{device_.upload<float>(factors_in(rays)).get(), {0, 1, 0}});
      device_.apply(rays, ops::Multiply{measured});
    };
    operator_.each(drop, overwritten(rays_), measured_);
    return rays_;
  }

  /// Of the projections in `rays_`: in the fitted views, and in the held ones.
  std::array<RampedSquares, 2> residuals() const {
    std::array<RampedSquares, 2> sums;
    const auto add = [&](const Staged& rays, Field measured) {
      device_.apply(rays, ops::SubtractFrom{measured});
      const std::vector<float> factors = factors_in(rays);
      const Extent line_by_line{rays.extent.columns, 1, rays.extent.lines};
      for (Index row = 0; row < rays.extent.slices; ++row) {
        const SlabView values{rays.slices({row, 1}).values, line_by_line};
        const Slab steps = cut_from(device_, values, line_by_line, {1, 0, 0}, NAN);
        device_.apply(steps, ops::SubtractFrom{values.field()});
        const std::vector<Summary> of_values = device_.summarize(values, Field::uniform(1));
        const std::vector<Summary> of_steps = device_.summarize(steps, Field::uniform(1));
        for (Index line = 0; line < rays.extent.lines; ++line)
          sums[std::isnan(factors[line]) ? 1 : 0].merge({of_values[line], of_steps[line]});
      }
    };
    operator_.each(add, updated(rays_), measured_);
    for (RampedSquares& sum : sums) sum = operator_.team().reduce(sum, std::mem_fn(&RampedSquares::merge));
    return sums;
  }

  Operator& operator_;
  Device& device_;
  const Array& measured_;
  std::vector<float> factors_;  // by view: NaN if it is held
  Array rays_;                  // the measurements that are fitted, but for a moment after each solve
  Array volume_;
  SirtProblem problem_;
  TvIteration iteration_;
  bool is_warm_ = false;
};

/// For outcomes an octave apart, by rising weight: the logarithm of the miss, less an allowance for each octave. Where
/// views are few, the held ones cannot see the errors along the others, and their miss asks for too little smoothing.
std::vector<double> costs_of(const std::vector<Outcome>& outcomes) {
  constexpr double kAllowance = 0.015;
  std::vector<double> costs{0};
  for (std::size_t i = 1; i < outcomes.size(); ++i) {
    const Outcome& lower = outcomes[i - 1];
    const Outcome& upper = outcomes[i];
    const double rise = 0.5 * std::log(std::max(upper.held, DBL_MIN) / std::max(lower.held, DBL_MIN));
    costs.push_back(costs.back() + rise - kAllowance * (lower.surprise() + upper.surprise()) / 2);
  }
  return costs;
}

Index cheapest(const std::vector<double>& costs) { return std::ranges::min_element(costs) - costs.begin(); }

/// At the vertex of a parabola, so that a small change in the misses makes a small one in the weight.
double best_weight(const std::vector<Outcome>& outcomes) {
  const std::vector<double> costs = costs_of(outcomes);
  const Index best = cheapest(costs);
  if (best == 0 || best + 1 == std::ssize(costs)) return outcomes[best].weight;
  const double below = costs[best - 1] - costs[best];
  const double above = costs[best + 1] - costs[best];
  return outcomes[best].weight * std::exp2(0.5 * (below - above) / (below + above));
}

}  // namespace

TvWeight choose_tv_weight(Operator& system_matrix, const TvShape& shape, const Array& measured, Values mask, Values min,
                          Values max) {
  HeldOutSolve solve(system_matrix, shape, measured, mask, min, max);
  if (!(solve.unit_weight() > 0)) return {};

  std::vector<Outcome> outcomes{solve.try_weight(kFirstWeight * solve.unit_weight())};
  if (outcomes[0].held == 0) return {};
  const auto has_room = [&] { return std::ssize(outcomes) < TvWeight::kMostTrials; };
  constexpr double kClearRise = 0.002;
  while (has_room() && std::ranges::min(costs_of(outcomes)) > -kClearRise)
    outcomes.insert(outcomes.begin(), solve.try_weight(outcomes.front().weight / 2));
  // Where noise drowns the object, even the first weight is too small.
  while (has_room() && cheapest(costs_of(outcomes)) + 1 == std::ssize(outcomes) &&
         outcomes.back().weight < kLargestWeight * solve.unit_weight())
    outcomes.push_back(solve.try_weight(2 * outcomes.back().weight));

  TvWeight chosen{best_weight(outcomes)};
  for (const Outcome& outcome : outcomes) chosen.trials.push_back({outcome.weight, std::sqrt(outcome.held)});
  return chosen;
}

}  // namespace tomobatch
