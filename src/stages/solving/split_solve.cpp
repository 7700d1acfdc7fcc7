#include "stages/solving/split_solve.hpp"

#include "files/line_reading.hpp"
#include "partition/slicewise_operator.hpp"
#include "partition/split_operator.hpp"

namespace tomobatch {
namespace {

/// Returns how many of the rays that the mask keeps are not finite.
Index drop_masked_rows(Device& device, const SlabView& rays, const SideFile& mask, Index volume, Range rows) {
  const Slab kept =
      mask ? read_slab(device, mask->array, mask->array.volumes == 1 ? 0 : volume, mask->slices_for(rows)) : Slab();
  return device.apply(rays, ops::KeepFinite{kept.field_or(1), NAN});
}

std::unique_ptr<Operator> make_operator(Device& device, Team& team, const SplitDemand& demand, const SplitPlan& plan,
                                        SpillFile* file) {
  if (demand.setup.scan.couples_slices()) return std::make_unique<SplitOperator>(device, team, demand, plan, file);
  return std::make_unique<SlicewiseOperator>(device, team, demand, plan, file);
}

}  // namespace

SplitDemand within_limits(SplitDemand demand, const SplitLimits& limits) {
  // A padded slab is loaded, and then cropped into the one that is emitted.
  const std::size_t padded = demand.setup.scan.volume_extent(1).with_slices(limits.output.slices).bytes();
  // Rows that stages have made get a mask, and are then dealt out to the patches.
  const std::size_t rows =
      limits.input.bytes + 3 * demand.setup.scan.ray_extent(1).with_slices(limits.input.slices).bytes();
  demand.idle_bytes = std::max({demand.idle_bytes, rows, limits.output.bytes, 2 * padded});
  demand.most_slices = limits.most_slices;
  demand.projector_bytes = limits.model.projector_bytes;
  return demand;
}

std::optional<Split> plan_split_solve(const DeviceModel& model, const SplitDemand& demand, const SplitLimits& limits,
                                      int ranks, int iterations) {
  const std::optional<SplitPlan> plan = plan_split(within_limits(demand, limits), limits.memory, ranks);
  if (!plan) return std::nullopt;
  const std::size_t beside = plan->array_bytes - std::min(plan->array_bytes, plan->for_arrays.device);
  const Scan& scan = demand.setup.scan;

  // Nominal rates of a network and of the bus. A kernel repeats some slices' work at each edge between two slabs.
  constexpr double kNetwork = 3e9;
  constexpr double kBus = 10e9;
  const Index slices = demand.slices();
  const double updates = scan.updates() * static_cast<double>(scan.systems_in(slices));
  const double edge_slices = !scan.couples_slices() ? 0 : model.kind == DeviceKind::gpu ? 64 : 8;
  const auto edges = static_cast<double>(ranks * ceil_div(ceil_div<Index>(slices, ranks), plan->slab_slices) - 1);
  const double projection = model.seconds_for(Work::of(scan, updates)) / ranks;
  const double extra =
      projection * std::min(1.0, edges * edge_slices / static_cast<double>(slices)) +
      static_cast<double>(plan->shared_bytes) / kNetwork +
      2 * demand.setup.subsets *
          (static_cast<double>(beside) / kBus + static_cast<double>(plan->file_bytes) / model.bytes_per_second);
  return Split{.home = plan->file_bytes > 0 ? Split::Home::files
                       : beside > 0         ? Split::Home::host
                                            : Split::Home::device,
               .ranks = ranks,
               .slab_slices = plan->slab_slices,
               .memory = {limits.memory.device - (plan->for_arrays.device - (plan->array_bytes - beside)),
                          std::min(beside, limits.memory.host)},
               .file_bytes = plan->file_bytes * ranks,
               .shared_bytes = plan->shared_bytes,
               .extra_seconds = iterations * extra};
}

Slab read_uncounted_rows(Device& device, const SplitTask& task, Index volume, const SideFile& mask, Range rows) {
  Slab rays = task.limits.input.slices > 0 ? task.read_rows(rows, false) : read_slab(device, task.input, volume, rows);
  drop_masked_rows(device, rays, mask, volume, rows);
  return rays;
}

SplitSolve::SplitSolve(Device& device, const SplitDemand& demand, const SplitTask& task, Index volume)
    : device_(device),
      task_(task),
      volume_(volume),
      plan_(plan_split(within_limits(demand, task.limits), task.limits.memory, task.team.size()).value()),
      file_(plan_.is_on_device() ? nullptr : std::make_unique<UnnamedSpillFile>(task.spill_file)),
      operator_(make_operator(device, task.team, demand, plan_, file_.get())) {}

Slab SplitSolve::read_rays(const SideFile& mask, std::span<const int> lines, Range rows, Index& non_finite) const {
  Slab rays = read_lines(device_, task_.input, volume_, lines, rows);
  const Slab kept =
      mask ? read_lines(device_, mask->array, mask->array.volumes == 1 ? 0 : volume_, lines, mask->slices_for(rows))
           : Slab();
  non_finite += device_.apply(rays, ops::KeepFinite{kept.field_or(1), NAN});
  return rays;
}

Index SplitSolve::read_by_parts(const Array& scan, const SideFile& mask) const {
  Index non_finite = 0;
  for (Part& part : scan.parts()) {
    const Region& region = part.region;
    device_.stop().check();
    if (region.extent.slices > 0)
      part.store(region.slices(), read_rays(mask, region.lines, region.slices(), non_finite));
  }
  return non_finite;
}

Index SplitSolve::read_by_rows(const Array& scan, const SideFile& mask) const {
  const Range counted = own_slices(scan);
  Range owned;
  for (const Part& part : scan.parts()) owned = hull(owned, part.region.slices());
  const Range below = overlap(owned, {0, counted.first});
  const Range above = overlap(owned, {counted.end(), scan.extent().slices});

  Index non_finite = 0;
  for (const Range run : {below, counted, above}) {
    for (const Range rows : cut(run, task_.limits.input.slices)) {
      device_.stop().check();
      const Slab rays = task_.read_rows(rows, run == counted);
      const Index dropped = drop_masked_rows(device_, rays, mask, volume_, rows);
      non_finite += run == counted ? dropped : 0;
      const Slab room = device_.make_slab({rays.extent.columns, plan_.patch_views, rows.count});
      for (Part& part : scan.parts()) {
        const Range own = overlap(rows, part.region.slices());
        if (own.count == 0) continue;
        const SlabView picked{room.values, part.region.extent.with_slices(own.count)};
        device_.apply(picked, ops::PickLines{rays.slices(own.within(rows)), device_.upload(part.region.lines).get()});
        part.store(own, picked);
      }
    }
  }
  return non_finite;
}

Array SplitSolve::read_scan(const SideFile& mask, Index& non_finite) {
  Array scan = operator_->make(Domain::projections, 1);
  const Index own = task_.limits.input.slices > 0 ? read_by_rows(scan, mask) : read_by_parts(scan, mask);
  non_finite = static_cast<Index>(task_.team.sum(static_cast<double>(own)));
  return scan;
}

void SplitSolve::fill(const Array& volume, Index most_slices, const std::function<Slab(Range slices)>& make) const {
  for (const Range slices : cut(own_slices(volume), std::max<Index>(1, most_slices))) {
    device_.stop().check();
    volume.store(slices, make(slices));
  }
}

void SplitSolve::emit(const Array& volume, const Padding& padding) const {
  const Range kept{padding.slices(), volume.extent().slices - Index{2} * padding.slices()};
  for (const Range slices : cut(overlap(own_slices(volume), kept), task_.limits.output.slices)) {
    Slab slab = device_.make_slab(volume.extent().with_slices(slices.count));
    volume.load(device_, slices, slab);
    slab = padding.crop_sides(device_, std::move(slab));
    task_.emit(std::move(slab), slices.within(kept));
  }
}

}  // namespace tomobatch
