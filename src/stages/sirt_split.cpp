#include "stages/sirt_split.hpp"

#include "core/search.hpp"
#include "solvers/patchwise.hpp"
#include "stages/solve_observer.hpp"

namespace tomobatch {
namespace {

bool has_all_slices(const SideFile& side) { return side && side->extent().slices > 1; }

/// A side of the volume on the padded grid: an array, one slice for all, or a number.
class VolumeSide {
 public:
  VolumeSide(SplitSolve& solve, const SirtOptions& options, SirtSide which, const SideFile& side, Index volume)
      : solve_(solve),
        options_(options),
        which_(which),
        side_(side),
        volume_(side && side->array.volumes > 1 ? volume : 0) {
    if (side && !has_all_slices(side)) slice_ = read({0, 1});
  }

  void fill(const Array& array) const {
    const auto at_once = static_cast<Index>(solve_.idle_bytes() / array.extent().with_slices(kReadingFactor).bytes());
    solve_.fill(array, at_once, [&](Range slices) {
      return slice_ ? device().make_slab(array.extent().with_slices(slices.count), slice_.field()) : read(slices);
    });
  }

  Values values() {
    if (!has_all_slices(side_)) return slice_.field_or(options_.fallback(which_));
    if (!array_) fill(array_ = solve_.system_matrix().make(Domain::volume, 1));
    return array_;
  }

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
  Array array_;
};

void start_from_fbp(SplitSolve& solve, const FbpSetup& fbp, const SideFile& sinogram_mask, const Array& volume) {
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

SplitDemand SplitSirt::demand_for(const Scan& scan) const {
  const SirtSetup setup = options_.setup_for(scan);
  const std::vector<SideFile>& sides = stage_.traits().sides;
  const std::size_t slice_bytes = setup.projector.scan.volume_extent(1).with_slices(1).bytes();
  // The volume and the scan, and the weights of each.
  SplitDemand demand{.setup = setup.projector,
                     .supersampling = setup.supersampling,
                     .volumes = setup.momentum ? 3 : 2,
                     .scans = 2,
                     .projections = setup.projector.subsets > 1 ? 2 : 1};
  for (const SirtSide side : {kVolumeMask, kMin, kMax}) {
    demand.volumes += has_all_slices(sides[side]) ? 1 : 0;
    demand.volumes_at_once += has_all_slices(sides[side]) && side != kVolumeMask ? 1 : 0;
  }
  for (const SirtSide side : {kVolumeMask, kMin, kMax, kInitial})
    demand.kept_bytes += sides[side] && !has_all_slices(sides[side]) ? slice_bytes : 0;
  // These follow the planned scan, so that a centre that is found later changes no plan.
  const Scan& planned = *stage_.traits().scan;
  if (options_.setup_for(planned).blends_overlap || stage_.traits().rounds > 0)
    demand.kept_bytes += scan.ray_extent(1).with_slices(1).bytes();
  if (const std::optional<FbpSetup> fbp = options_.fbp_for(planned))
    demand.idle_bytes = slice_bytes + ReadPatches(*fbp, 1).bytes({});
  return demand;
}

std::optional<Split> SplitSirt::plan_split(const DeviceModel& model, const SplitLimits& limits, int ranks) const {
  return plan_split_solve(model, demand_for(*stage_.traits().scan), limits, ranks, options_.iterations());
}

std::size_t SplitSirt::least_split_bytes(const SplitLimits& limits) const {
  return tomobatch::least_split_bytes(within_limits(demand_for(*stage_.traits().scan), limits));
}

void SplitSirt::run_split(RunContext& context, Piece& piece, const SplitTask& task) const {
  Device& device = context.device;
  const Scan scan = stage_.scan_for(piece);
  const SirtSetup setup = options_.setup_for(scan);
  const std::vector<SideFile>& sides = stage_.traits().sides;
  SolveObserver observer(context, scan, piece, task.team, 1, setup.iterations);
  SplitSolve solve(device, demand_for(scan), task, piece.volume);
  SplitOperator& system_matrix = solve.system_matrix();
  context.projector_name = system_matrix.name();

  const Array volume = system_matrix.make(Domain::volume, 1);
  SolveReport report{.non_finite = {0}};
  {
    const auto side = [&](SirtSide which) { return VolumeSide(solve, options_, which, sides[which], piece.volume); };
    const Array measured = solve.read_scan(sides[kSinogramMask], report.non_finite[0]);
    VolumeSide mask = side(kVolumeMask);
    VolumeSide min = side(kMin);
    VolumeSide max = side(kMax);
    const SirtProblem problem{measured, volume, mask.values(), min.values(), max.values()};

    const std::optional<FbpSetup> fbp = options_.fbp_for(scan);
    if (!observer.resumes() && (fbp || sides[kInitial])) {
      fbp ? start_from_fbp(solve, *fbp, sides[kSinogramMask], volume) : side(kInitial).fill(volume);
      system_matrix.each(
          [&](SlabView start, Field kept) {
            device.apply(start, ops::KeepFinite{kept, 0});
          },
          updated(volume), fbp ? problem.mask : Field::uniform(1));
    }

    const Stopwatch stopwatch;
    SirtWeights weights(system_matrix, {setup.relaxation, setup.blends_overlap, problem.mask, measured, 1});
    solve_sirt(system_matrix, setup, problem, weights, observer, report);
    const double share =
        static_cast<double>(system_matrix.slices().count) / static_cast<double>(volume.extent().slices);
    options_.account(context, scan, report, observer.earlier_iterations(), share, stopwatch.seconds());
  }
  stage_.report_center(piece);
  stage_.hand_over(report, {0, 1}, piece);
  solve.emit(volume, options_.padding());
}

}  // namespace tomobatch
