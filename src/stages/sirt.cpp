#include <fmt/core.h>

#include <numeric>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

enum Side { kVolumeMask, kSinogramMask, kMin, kMax, kInitial, kSideCount };

SirtSetup setup_of(const StageContext& context) {
  const Settings& settings = context.settings;
  Scan scan = context.geometry.for_projections(context.input, context.warnings);
  if (settings.integer("subsets") > std::ssize(scan.angles)) {
    throw MismatchError(fmt::format("{}: there are more subsets than the data's {} angles", settings.place("subsets"),
                                    scan.angles.size()));
  }
  if (scan.ray_extent(settings.integer("supersampling")).voxels() > kMostCells) {
    throw MismatchError(settings.place("supersampling") + ": a sinogram would have too many rays. Lower it");
  }
  const Precision precision = settings.text("precision") == "float32" ? Precision::float32 : Precision::mixed;
  return {.projector = {std::move(scan), settings.integer("subsets"), precision},
          .supersampling = settings.integer("supersampling"),
          .iterations = settings.integer("iterations"),
          .relaxation = static_cast<float>(settings.number("relaxation")),
          .momentum = settings.flag("momentum"),
          .tolerance = settings.optional_number("tolerance").value_or(0)};
}

/// Joins one slab of each piece into one for all `slices`, and frees them. A slab of one slice is repeated to fill
/// its piece's place.
template <class Select>
Slab join_slabs(Device& device, std::span<Piece* const> pieces, const std::vector<Range>& places, Select slab_of) {
  if (pieces.size() == 1 || !slab_of(*pieces[0])) return std::move(slab_of(*pieces[0]));
  Slab joined = device.make_slab(slab_of(*pieces[0]).extent.with_slices(places.back().end()));
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const Slab part = std::move(slab_of(*pieces[i]));
    device.apply(joined.slices(places[i]), ops::Assign{part.field()});
  }
  return joined;
}

class Sirt final : public Stage {
 public:
  explicit Sirt(const StageContext& context) : Sirt(context, setup_of(context)) {}

  std::size_t working_bytes(const DeviceModel& model, Index slices, bool several) const override {
    const SideFile& mask = side_files()[kVolumeMask];
    const bool mask_by_slice = mask && (several || mask->extent().slices > 1);
    const std::size_t volume = output().extent.with_slices(slices).bytes();
    const std::size_t joining = several ? std::max(volume, scan()->ray_extent(slices).bytes()) : 0;
    const std::size_t norms = 3 * slices * residual_columns() * sizeof(float);
    return volume + norms + joining + SirtSolver::working_bytes(model, setup_, slices, mask_by_slice);
  }

  std::size_t kept_bytes() const override { return SirtWeights::bytes(setup_.projector, 1, 1); }
  const Scan* scan() const override { return &setup_.projector.scan; }
  double updates_per_slice() const override { return 2 * scan()->updates() * setup_.iterations; }
  Index residual_columns() const override { return setup_.iterations + 1; }

  void run(Workshop& workshop, std::span<Piece* const> pieces) const override {
    Device& device = workshop.device;
    std::vector<Range> places;
    for (const Piece* piece : pieces)
      places.push_back({places.empty() ? 0 : places.back().end(), piece->data.extent.slices});
    std::array<Slab, kSideCount> sides;
    for (int side = 0; side < kSideCount; ++side) {
      const SideFile& file = side_files()[side];
      const bool common = file && file->extent().slices == 1 && file->volumes == 1;
      sides[side] = join_slabs(device, common ? pieces.first(1) : pieces, places,
                               [&](Piece& piece) -> Slab& { return piece.sides[side]; });
    }
    const Slab measured = join_slabs(device, pieces, places, [](Piece& piece) -> Slab& { return piece.data; });
    Slab volume = device.make_slab(output().extent.with_slices(places.back().end()), sides[kInitial].field_or(0));

    const SirtReport report =
        solve(workshop, {measured, volume, sides[kVolumeMask].field_or(1), sides[kSinogramMask].field_or(1),
                         sides[kMin].field_or(min_), sides[kMax].field_or(max_)});
    for (std::size_t i = 0; i < pieces.size(); ++i) hand_over(report, places[i], *pieces[i]);
    if (pieces.size() == 1) {
      pieces[0]->data = std::move(volume);
      return;
    }
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const SlabView part = volume.slices(places[i]);
      pieces[i]->data = device.make_slab(part.extent, part.field());
    }
  }

 private:
  Sirt(const StageContext& context, SirtSetup setup)
      : Stage(context.geometry.volume_of(setup.projector.scan, context.input)),
        setup_(std::move(setup)),
        min_(static_cast<float>(context.settings.optional_number("min").value_or(-INFINITY))),
        max_(static_cast<float>(context.settings.optional_number("max").value_or(INFINITY))) {
    if (min_ > max_)
      throw JobError(fmt::format("{}: {} is above max, {}. Swap them", context.settings.place("min"), min_, max_));
    add_side_file(context.side_file("volume_mask", output()));
    add_side_file(context.side_file("sinogram_mask", context.input));
    for (const char* key : {"min", "max", "initial"}) add_side_file(context.side_file(key, output()));
  }

  SirtReport solve(Workshop& workshop, const SirtProblem& problem) const {
    const Stopwatch stopwatch;
    if (!workshop.solver || workshop.solver->setup() != setup_) {
      workshop.solver.reset();
      workshop.solver = std::make_unique<SirtSolver>(workshop.device, setup_);
    }
    const auto total = static_cast<double>(problem.volume.extent.slices * setup_.iterations);
    Index done = 0;
    SirtReport report = workshop.solver->solve(problem, [&](Index slices) {
      done += slices;
      workshop.report_progress(static_cast<double>(done) / total);
    });
    workshop.solver_seconds += stopwatch.seconds();
    workshop.updates += 2 * scan()->updates() * std::reduce(report.iterations.begin(), report.iterations.end(), 0.0);
    return report;
  }

  void hand_over(const SirtReport& report, Range slices, Piece& piece) const {
    const auto norms = report.residual_norms.begin();
    piece.residual.assign(norms + slices.first * residual_columns(), norms + slices.end() * residual_columns());
    for (Index slice = slices.first; slice < slices.end(); ++slice) {
      if (!std::isfinite(norms[slice * residual_columns() + report.iterations[slice]])) {
        piece.error = "sirt: the solve diverged until its values overflowed. Lower relaxation or subsets";
      }
      piece.note("sirt: non-finite measurements, left out", report.non_finite[slice]);
      piece.note("sirt: the residual rose, so the solve diverged. Lower relaxation or subsets. Slices",
                 report.diverged[slice] ? 1 : 0);
    }
  }

  SirtSetup setup_;
  float min_;
  float max_;
};

}  // namespace

StageType sirt_type() {
  return {
      .name = "sirt",
      .summary = "Reconstructs attenuation per unit of pixel_size, one slice for each detector row.",
      .parameters = {{.key = "iterations",
                      .type = Type::integer,
                      .help = "Passes over all angles",
                      .fallback = "100",
                      .least = 0,
                      .most = 1e6},
                     {.key = "relaxation",
                      .type = Type::number,
                      .help = "Scales each step; SIRT converges below 2",
                      .fallback = "1",
                      .least = kPositive},
                     {.key = "min", .type = Type::number_or_file, .help = "Lower bound after each step"},
                     {.key = "max", .type = Type::number_or_file, .help = "Upper bound, applied after min"},
                     {.key = "volume_mask", .type = Type::file, .help = "Voxels that take part"},
                     {.key = "sinogram_mask", .type = Type::file, .help = "Rays that take part, with the input's axes"},
                     {.key = "initial", .type = Type::file, .help = "The volume to start from, in place of zeros"},
                     {.key = "tolerance",
                      .type = Type::number,
                      .help = "A slice stops once its residual's norm is at most this share of its measurements' norm",
                      .least = 0,
                      .most = 1},
                     {.key = "supersampling",
                      .type = Type::integer,
                      .help = "Rays for each detector column; use it for voxels finer than the detector",
                      .fallback = "1",
                      .least = 1,
                      .most = 16},
                     {.key = "subsets",
                      .type = Type::integer,
                      .help = "Interleaved sets of angles, each with a step of its own",
                      .fallback = "1",
                      .least = 1,
                      .most = 10000},
                     {.key = "momentum",
                      .type = Type::boolean,
                      .help = "Nesterov's momentum once a pass, restarted when the residual rises",
                      .fallback = "false"},
                     {.key = "precision",
                      .type = Type::choice,
                      .help = "On a GPU, mixed multiplies halves on tensor cores and sums in float32",
                      .fallback = "mixed",
                      .choices = {"mixed", "float32"}}},
      .plan = plan_stage<Sirt>,
      .takes_projections = true,
      .solves = true};
}

}  // namespace tomobatch
