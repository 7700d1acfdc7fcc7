#include "stages/solving/reconstruction.hpp"

#include <fmt/format.h>

#include <numbers>

#include "algorithms/center.hpp"
#include "backend/slabs.hpp"
#include "geometry/cone.hpp"
#include "geometry/coverage.hpp"

namespace tomobatch {
namespace {

constexpr float kHugeNorm = 1e25F;  // of measurements that are to blame if a solve overflows
constexpr float kNearlyOverflowingNorm = 1e34F;

/// A trial has one slice for each centre.
Layout grid_of(const PlanContext& context, const Scan& scan) {
  Layout grid = context.geometry.volume_of(scan, context.input);
  if (!context.geometry.trial_centers.empty()) grid.extent.slices = std::ssize(context.geometry.trial_centers);
  return grid;
}

}  // namespace

Reconstruction::Reconstruction(const PlanContext& context, std::optional<int> iterations, bool joins_slices)
    : Reconstruction(context, iterations, joins_slices,
                     context.geometry.for_projections(context.input, context.warnings)) {}

Reconstruction::Reconstruction(const PlanContext& context, std::optional<int> iterations, bool joins_slices,
                               const Scan& scan)
    : Stage(grid_of(context, scan)),
      scan_(context.geometry.trial_centers.empty() ? scan : central_slice(scan)),
      name_(context.settings.name()),
      suffix_(context.suffix),
      residual_columns_(iterations.value_or(0) + 1),
      rows_(context.input.extent.slices),
      columns_(context.input.part_kept()[0]),
      given_center_(
          context.geometry.center.value_or(0.5 * static_cast<double>(context.input.as_made().extent.columns - 1))),
      finds_center_(context.geometry.finds_center),
      has_default_width_(context.geometry.volume_size.empty() && !context.input.projected),
      trial_centers_(context.geometry.trial_centers),
      trial_row_(central_row(scan, rows_)),
      given_roll_(context.geometry.finds_roll ? std::nullopt : std::optional(context.geometry.roll)),
      axis_check_(context, scan_) {
  traits_.inspects = axis_check_.can_tell();
  traits_.flow = scan_.couples_slices() ? (iterations ? Flow::whole : Flow::overlapping)
                 : is_trial()           ? Flow::disjoint
                 : joins_slices         ? Flow::whole
                                        : Flow::one_to_one;
  traits_.scan = &scan_;
  traits_.may_overflow = name_;
  traits_.rounds = finds_center_ ? 1 : 0;
  traits_.work_per_slice = Work::of(scan_, 2 * iterations.value_or(0) * updates_per_slice());
  if (iterations)
    traits_.tables.push_back({"residual" + suffix_, {systems_in(output().extent.slices), residual_columns_}});
  if (finds_center_ && !has_opposite_views(scan_)) {
    throw MismatchError(context.geometry.place +
                        ": 'center: auto' needs 16 columns, and angles that cover 175 degrees or more. Give the "
                        "centre, or a list to try");
  }
}

Range Reconstruction::needs(Range wanted) const {
  return is_trial() ? Range{trial_row_, 1} : is_one_system() ? rows_for(wanted) : wanted;
}

std::size_t Reconstruction::working_bytes(const DeviceModel& model, Workload load) const {
  const std::size_t sinogram = scan_.ray_extent(1).with_slices(1).bytes();
  if (!is_trial()) return std::max(solving_bytes(model, load), 2 * sinogram);
  return solving_bytes(model, {1, 1, false}) + 2 * sinogram +
         output().extent.with_slices(load.output + std::ssize(traits().sides)).bytes();
}

Tally Reconstruction::gather(Device& device, const Piece& piece) const {
  if (!finds_center_) return {};
  return {.parts = center_evidence(device, scan_, piece.data, piece.slices.first, rows_)};
}

Scan Reconstruction::scan_for(const Piece& piece) const {
  Scan scan = scan_;
  if (finds_center_) scan.center = best_center(scan_, piece.tallies[0].parts).column;
  return scan;
}

void Reconstruction::report_center(Piece& piece) const {
  if (!finds_center_ || piece.wanted.first > 0) return;
  const FoundCenter found = best_center(scan_, piece.tallies[0].parts);
  piece.yield.parts[piece.volume] = {columns_.position_of(found.column)};
  if (!found.doubt.empty()) piece.note("center: " + found.doubt, Piece::kUncounted);
  if (const std::optional<std::string> advice = has_default_width_ ? advice_on_width(scan_for(piece)) : std::nullopt)
    piece.note("center: " + *advice, Piece::kUncounted);
}

void Reconstruction::run(RunContext& context, std::span<Piece* const> pieces) const {
  if (!is_one_system() && !finds_center_ && !is_trial()) return solve(context, scan_, pieces);
  for (Piece* const& piece : pieces) {
    report_center(*piece);
    if (is_trial()) {
      try_centers(context, *piece);
    } else {
      solve(context, scan_for(*piece), {&piece, 1});
    }
  }
}

void Reconstruction::try_centers(RunContext& context, Piece& piece) const {
  Device& device = context.device;
  const Range wanted = piece.wanted;
  const Slab row = std::move(piece.data);
  const std::vector<Slab> sides = std::move(piece.sides);
  Slab slices = device.make_slab(output().extent.with_slices(wanted.count));
  for (Index i = 0; i < wanted.count; ++i) {
    piece.data = copy_of(device, row);
    piece.wanted = {wanted.first + i, 1};
    piece.sides.clear();
    for (const Slab& side : sides)
      piece.sides.push_back(side ? copy_of(device, side.slices({side.extent.slices == 1 ? 0 : i, 1})) : Slab());
    Scan scan = scan_;
    scan.center = columns_.place_of(trial_centers_[piece.wanted.first]);
    solve(context, scan, std::array{&piece});
    device.apply(slices.slices({i, 1}), ops::Assign{piece.data.field()});
  }
  piece.wanted = wanted;
  piece.data = std::move(slices);
}

std::vector<Attribute> Reconstruction::attributes(const Tally& yield) const {
  std::vector<double> centers =
      is_trial() ? trial_centers_ : std::vector(finds_center_ ? output().volumes() : 1, given_center_);
  for (const auto& [volume, found] : yield.parts) centers[volume] = found[0];
  std::vector<Attribute> all{{"/", "center" + suffix_, centers}};
  if (given_roll_) all.push_back({"/", "roll" + suffix_, {*given_roll_}});
  return all;
}

Evidence Reconstruction::inspect(Device& device, const Piece& piece) const {
  return axis_check_.evidence(device, piece.own_rows());
}

std::vector<std::string> Reconstruction::flaws(const Evidence& evidence, const Tally& yield) const {
  return axis_check_.flaws(evidence, yield.parts.contains(0) ? columns_.place_of(yield.parts.at(0)[0]) : scan_.center);
}

void Reconstruction::hand_over(const SolveReport& report, Range systems, Piece& piece) const {
  const std::span norms(report.residual_norms);
  piece.store("residual" + suffix_, piece.wanted.first * residual_columns_,
              norms.subspan(systems.first * residual_columns_, systems.count * residual_columns_));
  const std::string advice = name_.ends_with("sirt") ? "Lower relaxation or subsets" : "Try precision: float32";
  for (Index system = systems.first; system < systems.end(); ++system) {
    const std::span own = norms.subspan(system * residual_columns_, report.iterations[system] + 1);
    if (!std::ranges::all_of(own, [](float norm) { return std::isfinite(norm); })) {
      piece.error = own[0] < kHugeNorm ? name_ + ": the solve diverged until its values overflowed. " + advice
                                       : overflow_message(name_);
    }
    if (own[0] > kNearlyOverflowingNorm) {
      piece.note(name_ + ": measurements this large may overflow float32 in the solve. Scale them down with multiply",
                 Piece::kUncounted);
    }
    piece.note(name_ + ": non-finite measurements, left out", report.non_finite[system]);
    piece.note(fmt::format("{}: the residual rose, so the solve diverged. {}. {}", name_, advice,
                           scan_.couples_slices() ? "Volumes" : "Slices"),
               report.diverged[system] ? 1 : 0);
  }
}

Padding::Padding(const Scan& scan, int voxels, const std::string& place)
    : voxels_(voxels), slices_((padded(scan, voxels).nz - scan.nz) / 2) {
  if (voxels > 0) require_sound_grid(widen(scan), place);
}

Slab Padding::crop(Device& device, Slab volume, int slices) const {
  if (voxels_ == 0) return volume;
  const Extent extent{volume.extent.columns - Index{2} * voxels_, volume.extent.lines - Index{2} * voxels_,
                      volume.extent.slices - Index{2} * slices};
  return cut_from(device, volume, extent, {voxels_, voxels_, slices});
}

Parameter pad_parameter(const char* help) {
  return {.key = "pad", .type = Type::integer, .help = help, .fallback = "0", .least = 0, .most = 20000};
}

Parameter precision_parameter(const char* fallback) {
  return {.key = "precision",
          .type = Type::choice,
          .help = "On a GPU, mixed multiplies halves and sums in float32",
          .fallback = fallback,
          .choices = {"mixed", "float32"}};
}

Precision precision_of(const Settings& settings) {
  return settings.text("precision") == "float32" ? Precision::float32 : Precision::mixed;
}

bool has_one_slice(const PlanContext& context) {
  return !context.geometry.trial_centers.empty() ||
         (context.is_only_item && context.input.extent.slices == 1 && context.input.volumes() == 1);
}

}  // namespace tomobatch
