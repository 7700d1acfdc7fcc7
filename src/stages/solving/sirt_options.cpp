#include "stages/solving/sirt_options.hpp"

#include <fmt/format.h>

#include "backend/slabs.hpp"
#include "geometry/coverage.hpp"

namespace tomobatch {

Parameter volume_mask_parameter() {
  return {.key = "volume_mask", .type = Type::file, .help = "Voxels that take part"};
}

Parameter sinogram_mask_parameter() {
  return {.key = "sinogram_mask", .type = Type::file, .help = "Rays that take part, with the input's axes"};
}

Parameter initial_parameter() {
  return {
      .key = "initial", .type = Type::file, .help = "The volume to start from, in place of zeros", .choices = {"fbp"}};
}

void check_bounds(const Settings& settings, Mistakes& mistakes) {
  const double min = settings.optional_number("min").value_or(-INFINITY);
  const double max = settings.optional_number("max").value_or(INFINITY);
  if (min > max) mistakes.add(settings, "min", fmt::format("{} is above max, {}. Swap them", min, max));
}

SirtOptions::SirtOptions(const PlanContext& context, const Scan& scan, SirtSetup setup)
    : setup_(std::move(setup)),
      padding_(scan, context.settings.integer("pad"), context.settings.place("pad")),
      min_(static_cast<float>(context.settings.optional_number("min").value_or(-INFINITY))),
      max_(static_cast<float>(context.settings.optional_number("max").value_or(INFINITY))),
      starts_from_fbp_(context.settings.has("initial") && context.settings.text("initial") == "fbp") {
  if (setup_.projector.subsets > std::ssize(scan.angles))
    context.mismatch("subsets", fmt::format("there are more subsets than the data's {} angles", scan.angles.size()));
  if (scan.ray_extent(1).cells() * setup_.supersampling > kMostCells)
    context.mismatch("supersampling", "a sinogram would have too many rays. Lower it");
}

std::vector<SideFile> SirtOptions::sides_of(const PlanContext& context, const Layout& output) {
  std::vector<SideFile> sides;
  for (const std::string_view key : kSirtSideKeys) {
    const bool of_rays = key == kSirtSideKeys[kSinogramMask];
    sides.push_back(context.side_file(key, of_rays ? context.input : output, !of_rays));
  }
  return sides;
}

SirtSetup SirtOptions::setup_for(const Scan& scan) const {
  SirtSetup setup = setup_;
  setup.projector.scan = padding_.widen(scan);
  setup.blends_overlap = setup_.blends_overlap && has_offset_axis(scan);
  return setup;
}

std::optional<FbpSetup> SirtOptions::fbp_for(const Scan& scan) const {
  if (!starts_from_fbp_) return std::nullopt;
  return FbpSetup{padding_.widen(scan), Filter::ramp, padding_.voxels(), setup_.projector.precision};
}

float SirtOptions::fallback(SirtSide side) const { return std::array<float, kSirtSides>{1, 1, min_, max_, 0}[side]; }

Slab SirtOptions::widen(Device& device, SirtSide side, Slab slab, Index first, Index slices) const {
  const Index pad = padding_.voxels();
  if (!slab || (pad == 0 && first == 0 && slices == slab.extent.slices)) return slab;
  return cut_from(device, slab, {slab.extent.columns + 2 * pad, slab.extent.lines + 2 * pad, slices},
                  {-pad, -pad, first}, fallback(side));
}

void SirtOptions::lay_out(RunContext& context, const Scan& scan, SirtInputs& inputs, bool resumes) const {
  Device& device = context.device;
  const Extent grid = padding_.widen(scan).volume_extent(inputs.measured.extent.slices / scan.row_window.count);
  for (const SirtSide side : {kVolumeMask, kMin, kMax, kInitial}) {
    const bool serves_all = inputs.sides[side].extent.slices == 1;
    inputs.sides[side] = widen(device, side, std::move(inputs.sides[side]), serves_all ? 0 : -padding_.slices(),
                               serves_all ? 1 : grid.slices);
  }
  inputs.volume = device.make_slab(grid, inputs.sides[kInitial].field_or(0));
  if (const std::optional<FbpSetup> fbp = fbp_for(scan); fbp && !resumes) {
    // The solver drops the same rays, and still counts only those that came without a value.
    device.apply(inputs.measured, ops::KeepFinite{inputs.sides[kSinogramMask].field_or(1), NAN});
    context.fbp_for(*fbp).add(inputs.measured, {0, inputs.measured.extent.slices}, inputs.volume, {0, grid.slices});
    device.apply(inputs.volume, ops::KeepFinite{inputs.sides[kVolumeMask].field_or(1), 0});
  }
}

void SirtOptions::account(RunContext& context, const Scan& scan, const SolveReport& report, int earlier_iterations,
                          double share, double seconds) const {
  const double iterations = std::reduce(report.iterations.begin(), report.iterations.end(), -1.0 * earlier_iterations);
  context.updates += 2 * padding_.widen(scan).updates() * std::max(0.0, iterations) * share;
  context.solver_seconds += seconds;
}

std::size_t SirtOptions::starting_kept_bytes(const Scan& scan) const {
  const std::optional<FbpSetup> fbp = fbp_for(scan);
  return fbp ? Fbp::kept_bytes(*fbp) : 0;
}

std::size_t SirtOptions::laid_out_bytes(const DeviceModel& model, const Scan& scan, const std::vector<SideFile>& sides,
                                        Index systems, bool several, std::size_t solving) const {
  const Extent grid = padding_.widen(scan).volume_extent(systems);
  std::size_t widened = 0;
  for (const SirtSide side : {kVolumeMask, kMin, kMax, kInitial})
    widened += sides[side] && padding_.voxels() > 0
                   ? grid.with_slices(differs_by_slice(sides[side], several) ? grid.slices : 1).bytes()
                   : 0;
  const std::optional<FbpSetup> fbp = fbp_for(scan);
  const std::size_t starting = fbp ? Fbp::working_bytes(model, *fbp, scan.ray_extent(systems).slices, grid.slices) : 0;
  const std::size_t norms = 3 * systems * (setup_.iterations + 1) * sizeof(float);
  return grid.bytes() + widened + norms + std::max({starting, solving, padding_.voxels() > 0 ? grid.bytes() : 0});
}

}  // namespace tomobatch
