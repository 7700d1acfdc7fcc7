#include "stages/solving/sirt_split.hpp"

#include "core/search.hpp"
#include "solvers/patchwise.hpp"
#include "stages/solving/solve_observer.hpp"

namespace tomobatch {
namespace {

/// Brings a side of the volume onto the padded grid.
class SideReader {
 public:
  SideReader(SplitSolve& solve, const SirtOptions& options, SirtSide which, const SideFile& side, Index volume)
      : solve_(solve),
        options_(options),
        which_(which),
        side_(side),
        volume_(side && side->array.volumes > 1 ? volume : 0) {
    if (side && !differs_by_slice(side)) slice_ = read({0, 1});
  }

  void fill(const Array& array) const {
    const auto at_once = static_cast<Index>(solve_.idle_bytes() / array.extent().with_slices(kReadingFactor).bytes());
    solve_.fill(array, at_once, [&](Range slices) {
      return slice_ ? device().make_slab(array.extent().with_slices(slices.count), slice_.field()) : read(slices);
    });
  }

  /// Of a side that serves all slices.
  Slab slice() && { return std::move(slice_); }

 private:
  Device& device() const { return solve_.system_matrix().device(); }

  Slab read(Range slices) const {
    const Index stored = side_->extent().slices;
    const Index wanted = stored == 1 ? 0 : slices.first - options_.padding().slices();
    const Index first = std::clamp<Index>(wanted, 0, stored - 1);
    const Index end = std::clamp<Index>(wanted + slices.count, first + 1, stored);
    return options_.widen(device(), which_, side_->read(device(), volume_, {first, end - first}), wanted - first,
                          slices.count);
  }

  SplitSolve& solve_;
  const SirtOptions& options_;
  SirtSide which_;
  const SideFile& side_;
  Index volume_;
  Slab slice_;
};

std::size_t planar_fbp_bytes(const DeviceModel& model, const FbpSetup& fbp, Index slices) {
  return fbp.scan.volume_extent(slices).bytes() + fbp.scan.ray_extent(slices).bytes() + Fbp::kept_bytes(fbp) +
         Fbp::working_bytes(model, fbp, slices, slices);
}

void start_from_planar_fbp(SplitSolve& solve, const FbpSetup& setup, const Array& measured, const Array& volume) {
  Device& device = solve.system_matrix().device();
  const Fbp fbp(device, setup);
  const auto fits = [&](Index slices) { return planar_fbp_bytes(solve.model(), setup, slices) <= solve.idle_bytes(); };
  solve.fill(volume, largest_allowed(volume.extent().slices, fits), [&](Range slices) {
    const Slab rays = device.make_slab(measured.extent().with_slices(slices.count));
    measured.load(device, slices, rays);
    Slab sums = device.make_slab(volume.extent().with_slices(slices.count), Field::uniform(0));
    fbp.add(rays, {0, slices.count}, sums, {0, slices.count});
    return sums;
  });
}

void start_from_fdk(SplitSolve& solve, const FbpSetup& fbp, const SideFile& sinogram_mask, const Array& volume) {
  Device& device = solve.system_matrix().device();
  const std::size_t slice_bytes = volume.extent().with_slices(1).bytes();
  const auto fits = [&](Index slices) {
    return slices * slice_bytes <= solve.idle_bytes() / 2 &&
           slices * slice_bytes + ReadPatches(fbp, slices).bytes({}) <= solve.idle_bytes();
  };
  solve.fill(volume, largest_allowed(volume.extent().slices, fits), [&](Range slices) {
    Slab sums = device.make_slab(volume.extent().with_slices(slices.count), Field::uniform(0));
    const PatchSize size =
        ReadPatches(fbp, slices.count)
            .largest(rows_seeing(fbp.scan, slices).count, true, solve.idle_bytes() - sums.extent.bytes())
            .value_or(PatchSize{});
    const auto read = [&](std::span<const int> lines, Range rows) {
      Index counted_later = 0;
      return solve.read_rays(sinogram_mask, lines, rows, counted_later);
    };
    add_fbp_in_patches(device, fbp, read, size, sums, slices);
    return sums;
  });
}

}  // namespace

SplitProblem::SplitProblem(SplitSolve& solve, const Reconstruction& stage, const SirtOptions& options,
                           const Piece& piece, const Array& volume, bool resumes)
    : volume_(volume), measured_(solve.read_scan(stage.traits().sides[kSinogramMask], non_finite_)) {
  Operator& system_matrix = solve.system_matrix();
  const std::vector<SideFile>& sides = stage.traits().sides;
  const auto reader = [&](SirtSide which) { return SideReader(solve, options, which, sides[which], piece.volume); };
  for (const auto& [which, side] : {std::pair(kVolumeMask, &mask_), std::pair(kMin, &min_), std::pair(kMax, &max_)}) {
    *side = {.slice = reader(which).slice(), .number = options.fallback(which)};
    if (differs_by_slice(sides[which])) reader(which).fill(side->array = system_matrix.make(Domain::volume, 1));
  }

  const std::optional<FbpSetup> fbp = options.fbp_for(stage.scan_for(piece));
  if (resumes || !(fbp || sides[kInitial])) return;
  if (!fbp) {
    reader(kInitial).fill(volume);
  } else if (fbp->scan.couples_slices()) {
    start_from_fdk(solve, *fbp, sides[kSinogramMask], volume);
  } else {
    start_from_planar_fbp(solve, *fbp, measured_, volume);
  }
  system_matrix.each(
      [&](SlabView start, Field kept) {
        system_matrix.device().apply(start, ops::KeepFinite{kept, 0});
      },
      updated(volume), fbp ? mask_.values() : Field::uniform(1));
}

void SplitProblem::add_to(SplitDemand& demand, const Reconstruction& stage, const SirtOptions& options,
                          const DeviceModel& model) {
  const std::vector<SideFile>& sides = stage.traits().sides;
  const std::size_t slice_bytes = demand.setup.scan.volume_extent(1).with_slices(1).bytes();
  for (const SirtSide side : {kVolumeMask, kMin, kMax}) {
    demand.volumes += differs_by_slice(sides[side]) ? 1 : 0;
    demand.volumes_at_once += differs_by_slice(sides[side]) && side != kVolumeMask ? 1 : 0;
  }
  for (const SirtSide side : {kVolumeMask, kMin, kMax, kInitial})
    demand.kept_bytes += sides[side] && !differs_by_slice(sides[side]) ? slice_bytes : 0;
  // This follows the planned scan, so that a centre that is found later changes no plan.
  if (const std::optional<FbpSetup> fbp = options.fbp_for(*stage.traits().scan)) {
    demand.idle_bytes =
        fbp->scan.couples_slices() ? slice_bytes + ReadPatches(*fbp, 1).bytes({}) : planar_fbp_bytes(model, *fbp, 1);
  }
}

SplitDemand SplitSirt::demand_for(const Scan& scan, const SplitLimits& limits) const {
  const SirtSetup setup = options_.setup_for(scan);
  // The volume and the scan, and the weights of each.
  SplitDemand demand{.setup = setup.projector,
                     .supersampling = setup.supersampling,
                     .volumes = setup.momentum ? 3 : 2,
                     .scans = 2,
                     .projections = setup.projector.subsets > 1 ? 2 : 1};
  SplitProblem::add_to(demand, stage_, options_, limits.model);
  if (options_.setup_for(*stage_.traits().scan).blends_overlap || stage_.traits().rounds > 0)
    demand.kept_bytes += scan.ray_extent(1).with_slices(1).bytes();
  return demand;
}

std::optional<Split> SplitSirt::plan_split(const DeviceModel& model, const SplitLimits& limits, int ranks) const {
  return plan_split_solve(model, demand_for(*stage_.traits().scan, limits), limits, ranks, options_.iterations());
}

std::size_t SplitSirt::least_split_bytes(const SplitLimits& limits) const {
  return tomobatch::least_split_bytes(within_limits(demand_for(*stage_.traits().scan, limits), limits));
}

void SplitSirt::run_split(RunContext& context, Piece& piece, const SplitTask& task) const {
  Device& device = context.device;
  const Scan scan = stage_.scan_for(piece);
  const SirtSetup setup = options_.setup_for(scan);
  SolveObserver observer(context, true, piece, task.team, 1, setup.iterations);
  SplitSolve solve(device, demand_for(scan, task.limits), task, piece.volume);
  Operator& system_matrix = solve.system_matrix();
  context.projector_name = system_matrix.name();

  const Array volume = system_matrix.make(Domain::volume, 1);
  SolveReport report;
  {
    const SplitProblem arrays(solve, stage_, options_, piece, volume, observer.resumes());
    const SirtProblem problem = arrays.arrays();
    report.non_finite = {arrays.non_finite()};
    const Stopwatch stopwatch;
    SirtWeights weights(system_matrix, {setup.relaxation, setup.blends_overlap, problem.mask, problem.measured, 1});
    solve_sirt(system_matrix, setup, problem, weights, observer, report);
    options_.account(context, scan, report, observer.earlier_iterations(), solve.share_of(volume), stopwatch.seconds());
  }
  stage_.report_center(piece);
  stage_.hand_over(report, {0, 1}, piece);
  solve.emit(volume, options_.padding());
}

}  // namespace tomobatch
