#include "backend/slabs.hpp"
#include "stages/registry.hpp"
#include "stages/solving/sirt_split.hpp"
#include "stages/solving/solve_observer.hpp"

namespace tomobatch {
namespace {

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

SirtSetup sirt_setup(const PlanContext& context) {
  return {
      .projector = {{}, context.settings.integer("subsets"), precision_of(context.settings), has_one_slice(context)},
      .supersampling = context.settings.integer("supersampling"),
      .iterations = context.settings.integer("iterations"),
      .relaxation = static_cast<float>(context.settings.number("relaxation")),
      .momentum = context.settings.flag("momentum"),
      .tolerance = context.settings.optional_number("tolerance").value_or(0),
      .blends_overlap = context.settings.flag("blend")};
}

class Sirt final : public Reconstruction {
 public:
  explicit Sirt(const PlanContext& context)
      : Reconstruction(context, context.settings.integer("iterations")),
        options_(context, scan(), sirt_setup(context)),
        split_(*this, options_) {
    traits_.sides = SirtOptions::sides_of(context, output());
    if (scan().couples_slices()) traits_.splittable = &split_;
    traits_.reads_rows_once = ranks_own_whole_rows(scan()) && !options_.fbp_for(scan());
    traits_.kept_bytes =
        SirtWeights::bytes(options_.setup_for(scan()).projector, 1, 1) + options_.starting_kept_bytes(scan());
  }

 private:
  std::size_t solving_bytes(const DeviceModel& model, Workload load) const override {
    const bool joins = load.several && !scan().couples_slices();
    const std::size_t joining = load.several ? std::max(output().extent.with_slices(load.output).bytes(),
                                                        scan().ray_extent(joins ? load.input : 0).bytes())
                                             : 0;
    const Index systems = systems_in(load.output);
    const std::size_t solving = SlabSirt::working_bytes(model, options_.setup_for(scan()), systems,
                                                        differs_by_slice(traits().sides[kVolumeMask], joins));
    return joining + options_.laid_out_bytes(model, scan(), traits().sides, systems, joins, solving);
  }

  /// Slices of all pieces share the launches.
  void solve(RunContext& context, const Scan& scan, std::span<Piece* const> pieces) const override {
    Device& device = context.device;
    std::vector<Range> places;
    for (const Piece* piece : pieces)
      places.push_back({places.empty() ? 0 : places.back().end(), systems_in(piece->wanted.count)});
    SirtInputs inputs;
    for (int side = 0; side < kSirtSides; ++side) {
      const SideFile& file = traits().sides[side];
      const bool common = file && file->extent().slices == 1 && file->array.volumes == 1;
      inputs.sides[side] = join_slabs(device, common ? pieces.first(1) : pieces, places,
                                      [&](Piece& piece) -> Slab& { return piece.sides[side]; });
    }
    inputs.measured = join_slabs(device, pieces, places, [](Piece& piece) -> Slab& { return piece.data; });
    SolveObserver observer(context, is_one_system(), *pieces[0], TeamOfOne::instance(), places.back().end(),
                           options_.iterations());
    options_.lay_out(context, scan, inputs, observer.resumes());
    const Stopwatch stopwatch;
    const auto field = [&](SirtSide side) { return inputs.sides[side].field_or(options_.fallback(side)); };
    const SirtSetup setup = options_.setup_for(scan);
    int spare_volumes = 0;
    while (SirtWeights::are_large(scan) && spare_volumes + 1 < setup.projector.subsets &&
           context.borrow(inputs.volume.extent.bytes()))
      ++spare_volumes;
    const SolveReport report =
        context.solver_for(setup).solve({inputs.measured, inputs.volume, field(kVolumeMask), field(kSinogramMask),
                                         field(kMin), field(kMax), spare_volumes},
                                        observer);
    options_.account(context, scan, report, observer.earlier_iterations(), 1, stopwatch.seconds());
    inputs.sides = {};
    inputs.measured = {};
    Slab volume = options_.padding().crop(device, std::move(inputs.volume));

    for (std::size_t i = 0; i < pieces.size(); ++i) hand_over(report, places[i], *pieces[i]);
    if (pieces.size() == 1) {
      pieces[0]->data = std::move(volume);
      return;
    }
    for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i]->data = copy_of(device, volume.slices(places[i]));
  }

  SirtOptions options_;
  SplitSirt split_;
};

}  // namespace

StageType sirt_type() {
  return {
      .name = "sirt",
      .summary =
          "Reconstructs attenuation per unit of pixel_size. Parallel and fan beam give one slice for each detector "
          "row.",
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
                     volume_mask_parameter(),
                     sinogram_mask_parameter(),
                     initial_parameter(),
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
                     pad_parameter(),
                     {.key = "blend",
                      .type = Type::boolean,
                      .help = "On a full turn with the axis in an outer quarter of the detector, fades the rays out "
                              "towards that edge",
                      .fallback = "true"},
                     precision_parameter()},
      .plan = plan_stage<Sirt>,
      .check = check_bounds,
      .takes = Domain::projections,
      .gives = Domain::volume};
}

}  // namespace tomobatch
