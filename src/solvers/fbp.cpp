#include "solvers/fbp.hpp"

#include <algorithm>

namespace tomobatch {
namespace {

constexpr Index kLargestStack = 128;  // which fills any projector
constexpr Index kShiftedColumns = 2;  // that a found centre can add to the grid's shadow

ProjectorSetup back_projector(const Scan& widened, Precision precision) {
  return {widened, 1, precision, false, BackProjector::interpolating};
}

/// Of a parallel or fan beam. The CPU takes a few views at a time, or one slice would need the memory of a full vector.
Index views_at_once(DeviceKind kind, const Scan& scan) {
  constexpr Index kMostRuns = 12;
  constexpr Index kViewsInSweep = 16;
  const Index views = std::ssize(scan.angles);
  return kind == DeviceKind::gpu ? views : std::min(views, round_up(ceil_div(views, kMostRuns), kViewsInSweep));
}

Index usual_patch_views(const std::vector<Range>& runs) {
  constexpr Index kPatches = 8;
  return std::max(std::ranges::max(runs, {}, &Range::count).count, ceil_div(runs.back().end(), kPatches));
}

/// As many whole runs as `most` has room for. A longer one is cut.
std::vector<Range> joined(const std::vector<Range>& runs, Index most) {
  std::vector<Range> all;
  for (const Range run : runs) {
    if (!all.empty() && all.back().count + run.count <= most) {
      all.back().count += run.count;
    } else {
      std::ranges::copy(cut(run, most), std::back_inserter(all));
    }
  }
  return all;
}

}  // namespace

Fbp::Fbp(Device& device, FbpSetup setup)
    : device_(device),
      setup_(std::move(setup)),
      widened_(FbpFilter::widened(setup_.scan)),
      filter_(device, setup_.scan, setup_.filter, setup_.pad),
      lines_(subsets_along_orbit(setup_.scan, 1)[0].lines),
      device_lines_(device.upload<int>(lines_)) {
  if (!widened_.couples_slices()) {
    view_runs_ = cut({0, std::ssize(lines_)}, views_at_once(device.kind(), widened_));
    for (const Range run : view_runs_) {
      const Scan part = with_views(widened_, {lines_.begin() + run.first, lines_.begin() + run.end()});
      projectors_.push_back(device.make_projector(back_projector(part, setup_.precision)));
    }
    return;
  }
  // Halves would hide an overflow.
  constexpr double kSafe = 1e24;
  const double bound = setup_.magnitude.value_or(INFINITY) * filter_.gain();
  const bool suits_halves = bound < kSafe && bound > 1 / kSafe;
  if (suits_halves) filtered_magnitude_ = static_cast<float>(bound);
  patch_projector_ =
      device.make_patch_projector(back_projector(widened_, suits_halves ? setup_.precision : Precision::float32));
  view_runs_ = PatchNeeds(widened_, 1).view_runs();
}

void Fbp::add(const SlabView& measured, Range rows, const SlabView& volume, Range slices) const {
  if (patch_projector_) {
    for (Patch patch : patches_for(slices, {usual_patch_views(view_runs_), rows.count})) {
      patch.is_in_sinograms = true;
      add(patch, measured.slices(patch.rows.within(rows)), volume, slices);
    }
    return;
  }
  for (Range stack; stack.end() < volume.extent.slices;) {
    stack = {stack.end(), projectors_[0]->stack_size(std::min(volume.extent.slices - stack.end(), kLargestStack))};
    for (std::size_t run = 0; run < view_runs_.size(); ++run)
      add_stack(*projectors_[run], view_runs_[run], measured.slices(stack), volume.slices(stack));
  }
}

void Fbp::add_stack(const Projector& projector, Range views, const SlabView& measured, const SlabView& volume) const {
  const Slab filtered = device_.make_slab({widened_.columns, views.count, volume.extent.slices});
  filter_.apply(measured, true, device_lines_.get() + views.first, 0, filtered);
  std::vector<float> magnitudes;
  for (const Summary& slice : device_.summarize(filtered, Field::uniform(1))) {
    // Halves would hide an overflow.
    if (slice.count < filtered.extent.cells())
      device_.apply(volume.slices({std::ssize(magnitudes), 1}), ops::Assign{Field::uniform(INFINITY)});
    magnitudes.push_back(slice.magnitude());
  }
  const auto projection = projector.open(magnitudes);
  projection->load_rays(0, filtered.field(), Field::uniform(0));
  projection->backward(0, {.volume = volume.values});
}

std::vector<Patch> Fbp::patches_for(Range slices, PatchSize size) const {
  const Scan& scan = setup_.scan;
  const std::vector<ConeView> views = lower_cone(scan, lines_);
  std::vector<Patch> patches;
  for (const Range own : joined(view_runs_, size.views)) {
    const Range seen = rows_touching(scan, std::span(views).subspan(own.first, own.count), slices);
    for (const Range rows : cut(overlap(seen, rows_seeing(scan, slices)), size.rows)) patches.push_back({0, own, rows});
  }
  return patches;
}

void Fbp::add(const Patch& patch, const SlabView& measured, const SlabView& volume, Range slices) const {
  device_.stop().check();
  const Slab filtered = device_.make_slab({widened_.columns, patch.views.count, patch.rows.count});
  filter_.apply(measured, patch.is_in_sinograms, device_lines_.get() + patch.views.first, patch.rows.first, filtered);
  const Buffer<float> room = device_.memory().allocate<float>(ray_operand_size(filtered.extent));
  patch_projector_->backward({0, patch.views, patch.rows}, filtered.field(), filtered_magnitude_, room.get(), slices,
                             volume.values);
}

std::size_t Fbp::kept_bytes(const FbpSetup& setup) {
  return FbpFilter::kept_bytes(setup.scan, setup.pad) + patch_table_bytes(setup.scan) +
         setup.scan.angles.size() * sizeof(int);
}

std::size_t Fbp::working_bytes(const DeviceModel& model, const FbpSetup& setup, Index rows, Index slices) {
  if (setup.scan.couples_slices()) {
    const FbpPatches patches(setup, slices);
    return patches.working_bytes(patches.usual(rows));
  }
  Scan widened = FbpFilter::widened(setup.scan);
  widened.columns += kShiftedColumns;
  widened.angles.resize(views_at_once(model.kind, widened));
  const Index stack = std::min(rows, kLargestStack);
  return widened.ray_extent(stack).bytes() +
         std::max(model.projector_bytes(back_projector(widened, setup.precision), stack),
                  FbpFilter::working_bytes({setup.scan.columns, std::ssize(widened.angles), stack}, setup.pad));
}

FbpPatches::FbpPatches(const FbpSetup& setup, Index slices)
    : columns_(setup.scan.columns),
      pad_(setup.pad),
      widened_(FbpFilter::widened(setup.scan)),
      needs_(widened_, 1),
      slices_(slices) {}

PatchSize FbpPatches::least(Index rows) const {
  return {std::ranges::max(needs_.view_runs(), {}, &Range::count).count, rows};
}

PatchSize FbpPatches::usual(Index rows) const { return {usual_patch_views(needs_.view_runs()), rows}; }

std::size_t FbpPatches::working_bytes(PatchSize size) const {
  const Extent filtered{widened_.columns + kShiftedColumns, size.views, size.rows};
  return filtered.bytes() +
         std::max(FbpFilter::working_bytes({columns_, size.views, size.rows}, pad_),
                  (ray_operand_size(filtered) + needs_.working_size(slices_, size.views)) * sizeof(float));
}

}  // namespace tomobatch
