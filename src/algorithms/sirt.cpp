#include "algorithms/sirt.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "algorithms/supersampling.hpp"
#include "core/stop.hpp"

namespace tomobatch {
namespace {

const Field kAll = Field::uniform(1);

/// The range of a field in each of the slices.
std::vector<Summary> ranges_of(Device& device, Field field, Extent extent) {
  if (field.values == nullptr) return std::vector<Summary>(extent.slices, {field.constant, field.constant, 0, 0, 1});
  const Index stored = field.differs_by_slice() ? extent.slices : 1;
  std::vector<Summary> ranges = device.summarize({const_cast<float*>(field.values), extent.with_slices(stored)}, kAll);
  ranges.resize(extent.slices, ranges[0]);
  return ranges;
}

/// Bounds each slice's volume and weighted residual. The shortest ray decides, unless the start or a bound is larger.
std::vector<float> magnitudes_of(Device& device, const SirtProblem& problem, const std::vector<Summary>& measured,
                                 double voxel_size) {
  const Extent extent = problem.volume.extent;
  const std::vector<Summary> start = device.summarize(problem.volume, kAll);
  const std::vector<Summary> min = ranges_of(device, problem.min, extent);
  const std::vector<Summary> max = ranges_of(device, problem.max, extent);
  std::vector<float> magnitudes;
  for (Index slice = 0; slice < extent.slices; ++slice) {
    const double from_rays = std::min<double>(measured[slice].magnitude() / (kShortestRay * voxel_size), FLT_MAX);
    magnitudes.push_back(
        std::max({static_cast<float>(from_rays), start[slice].magnitude(), min[slice].max, -max[slice].min}));
  }
  return magnitudes;
}

/// A rise counts only well above the best norm before it, and above the noise of rounding. Under a bound, a step that
/// is too long swings between two states, so the last two norms are looked at.
bool has_diverged(std::span<const float> norms, double measured_norm) {
  const auto has_risen = [&](std::span<const float> up_to) {
    return !(up_to.back() <= std::max(1.5 * std::ranges::min(up_to), 0.01 * measured_norm));
  };
  return has_risen(norms) || (norms.size() > 1 && has_risen(norms.first(norms.size() - 1)));
}

SirtProblem part_of(const SirtProblem& whole, Range slices) {
  return {whole.measured.slices(slices),
          whole.volume.slices(slices),
          whole.volume_mask.from_slice(slices.first),
          whole.sinogram_mask.from_slice(slices.first),
          whole.min.from_slice(slices.first),
          whole.max.from_slice(slices.first)};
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

/// Each slice's residual norms, and from them whether it goes on.
class Convergence {
 public:
  Convergence(Device& device, const SirtSetup& setup, const std::vector<Summary>& measured)
      : device_(device), tolerance_(setup.tolerance), slices_(measured.size()), running_(std::ssize(measured)) {
    for (std::size_t i = 0; i < slices_.size(); ++i) slices_[i].measured_norm = std::sqrt(measured[i].squares);
  }

  void add_squares(const std::vector<double>& squares) {
    for (std::size_t i = 0; i < slices_.size(); ++i) slices_[i].squares += squares[i];
  }

  /// To be called when every subset has added its squares.
  void close_pass() {
    const Index before = running_;
    std::vector<float> finished;
    for (Slice& slice : slices_) {
      const double norm = std::sqrt(std::exchange(slice.squares, 0));
      if (!slice.finished) {
        slice.falls = !slice.norms.empty() && norm > slice.norms.back() ? 0 : slice.falls + 1;
        slice.norms.push_back(static_cast<float>(norm));
        slice.finished = tolerance_ > 0 && norm <= tolerance_ * slice.measured_norm;
        running_ -= slice.finished ? 1 : 0;
      }
      finished.push_back(slice.finished ? 1 : 0);
    }
    if (running_ != before) finished_ = device_.upload<float>(finished);
  }

  bool all_finished() const { return running_ == 0; }
  const float* finished() const { return finished_.get(); }

  /// Nesterov's (k - 1) / (k + 2), where k starts over whenever the residual has risen.
  std::vector<float> momentum_shares() const {
    std::vector<float> shares;
    for (const Slice& slice : slices_) {
      const auto k = static_cast<float>(slice.falls);
      shares.push_back(slice.finished ? 0 : std::max(0.0F, (k - 1) / (k + 2)));
    }
    return shares;
  }

  void append_to(SirtReport& report, int iterations) const {
    for (const Slice& slice : slices_) {
      report.iterations.push_back(static_cast<int>(slice.norms.size()) - 1);
      report.diverged.push_back(has_diverged(slice.norms, slice.measured_norm));
      report.residual_norms.insert(report.residual_norms.end(), slice.norms.begin(), slice.norms.end());
      report.residual_norms.resize(report.iterations.size() * (iterations + 1), NAN);
    }
  }

 private:
  struct Slice {
    double measured_norm = 0;
    double squares = 0;
    std::vector<float> norms;
    int falls = 0;  // passes since the norm last rose
    bool finished = false;
  };

  Device& device_;
  double tolerance_;
  std::vector<Slice> slices_;
  Index running_;
  Buffer<float> finished_;
};

/// Turns every dropped ray into NaN. Returns whether any was dropped for not being finite.
bool drop_rays(Device& device, const SirtProblem& problem, SirtReport& report) {
  const Extent extent = problem.measured.extent;
  const std::size_t before = report.non_finite.size();
  report.non_finite.resize(before + extent.slices);
  if (device.apply(problem.measured, ops::KeepFinite{problem.sinogram_mask, NAN}) == 0) return false;
  for (Index slice = 0; slice < extent.slices; ++slice) {
    const ops::KeepFinite again{problem.sinogram_mask.from_slice(slice), NAN};
    report.non_finite[before + slice] = device.apply(problem.measured.slices({slice, 1}), again);
  }
  return true;
}

}  // namespace

SirtSolver::SirtSolver(Device& device, SirtSetup setup)
    : device_(device),
      setup_(std::move(setup)),
      projector_(make_projector(device, setup_.projector, setup_.supersampling)) {}

std::size_t SirtSolver::working_bytes(const DeviceModel& model, const SirtSetup& setup, Index slices,
                                      bool mask_by_slice) {
  const ProjectorSetup& projector = setup.projector;
  // Any slab may hold a measurement that is not finite, and then needs voxel weights for each slice. With subsets,
  // a second projection makes those as it goes.
  const std::size_t weights = SirtWeights::bytes(projector, mask_by_slice ? slices : 1, slices);
  const std::size_t projections =
      (projector.subsets > 1 ? 2 : 1) * projector_bytes(model, projector, setup.supersampling, slices);
  return weights + projections + (setup.momentum ? projector.scan.volume_extent(slices).bytes() : 0);
}

SirtReport SirtSolver::solve(const SirtProblem& problem, const Progress& progress) {
  SirtReport report;
  for (const Range batch : batches(*projector_, problem.volume.extent.slices))
    solve_batch(part_of(problem, batch), progress, report);
  return report;
}

void SirtSolver::solve_batch(const SirtProblem& problem, const Progress& progress, SirtReport& report) {
  const Extent extent = problem.volume.extent;
  const bool damaged = drop_rays(device_, problem, report);
  device_.apply(problem.volume, ops::KeepFinite{kAll, 0});

  const bool plain = !damaged && problem.sinogram_mask.values == nullptr && problem.volume_mask.values == nullptr;
  std::optional<SirtWeights> own_weights;
  std::optional<SirtWeights>& weights = plain ? plain_weights_ : own_weights;
  if (!weights) {
    const bool by_slice = damaged || problem.sinogram_mask.differs_by_slice();
    const Field measured = plain ? kAll : problem.measured.slices({0, by_slice ? extent.slices : 1}).field();
    weights.emplace(device_, *projector_, setup_.projector, setup_.relaxation, problem.volume_mask, measured,
                    extent.slices);
  }

  const std::vector<Summary> measured = device_.summarize(problem.measured, kAll);
  const auto projection = projector_->open(magnitudes_of(device_, problem, measured, setup_.projector.scan.voxel_size));
  const RayStep ray_step{.measured = problem.measured.field(), .weight = weights->of_rays()};
  const std::vector<int> order = visiting_order(setup_.projector.subsets);
  const Slab previous = setup_.momentum ? device_.make_slab(extent, problem.volume.field()) : Slab();
  Convergence convergence(device_, setup_, measured);

  projection->load_volume(problem.volume.field(), problem.volume_mask);
  // The pass after the last iteration only measures the residual.
  for (int pass = 0; pass <= setup_.iterations && !convergence.all_finished(); ++pass) {
    if (setup_.momentum && pass > 0 && pass < setup_.iterations) {
      const Buffer<float> shares = device_.upload<float>(convergence.momentum_shares());
      device_.apply(problem.volume,
                    ops::Extrapolate{previous.values, extent.cells(), shares.get(), problem.min, problem.max});
      projection->load_volume(problem.volume.field(), problem.volume_mask);
    }
    for (const int subset : order) {
      throw_if_stopped();
      convergence.add_squares(projection->forward(subset, ray_step));
      if (subset == order.back()) convergence.close_pass();
      if (pass == setup_.iterations || convergence.all_finished()) continue;
      projection->backward(subset, {problem.volume.values, weights->of_voxels(subset), problem.volume_mask, problem.min,
                                    problem.max, convergence.finished()});
    }
    if (progress && pass < setup_.iterations) progress(extent.slices);
  }
  convergence.append_to(report, setup_.iterations);
}

}  // namespace tomobatch
