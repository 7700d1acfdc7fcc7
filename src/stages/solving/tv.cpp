#include "solvers/tv.hpp"
#include "partition/slicewise_operator.hpp"
#include "stages/registry.hpp"
#include "stages/solving/sirt_split.hpp"
#include "stages/solving/solve_observer.hpp"
#include "stages/solving/tv_sample.hpp"

namespace tomobatch {
namespace {

bool couples_along_z(const Settings& settings) { return settings.text("scope") == "volume"; }

class Tv final : public Reconstruction, Splittable {
 public:
  // Slices also belong together if they share a weight that has yet to be found.
  explicit Tv(const PlanContext& context)
      : Reconstruction(context, context.settings.integer("iterations"),
                       couples_along_z(context.settings) || !context.settings.optional_number("weight")),
        options_(context, scan(),
                 {.projector = {{}, 1, precision_of(context.settings), has_one_slice(context)},
                  .iterations = context.settings.integer("iterations")}),
        weight_(context.settings.optional_number("weight")),
        rows_(is_trial() ? 1 : context.input.extent.slices),
        suffix_(context.suffix) {
    const Index slices = scan().couples_slices() ? options_.padding().widen(scan()).nz : rows_;
    shape_ = {output().spacing[0] / output().spacing[2], couples_along_z(context.settings) ? slices : 1};
    if (!weight_ && scan().angles.size() < 2)
      context.mismatch("weight", "auto needs two views, to predict one from the other. Give a number");
    traits_.sides = SirtOptions::sides_of(context, output());
    traits_.kept_bytes = options_.starting_kept_bytes(scan());
    if (is_one_system()) traits_.splittable = this;
    traits_.reads_rows_once =
        scan().couples_slices() ? ranks_own_whole_rows(scan()) && !options_.fbp_for(scan()) : is_one_system();
    if (!keeps_trials()) return;
    for (const char* name : {"/weights", "/misses"})
      traits_.tables.push_back({"tv" + suffix_ + name, {TvWeight::kMostTrials}});
  }

 private:
  bool keeps_trials() const { return !weight_ && !is_trial(); }
  bool searches_sample() const { return !weight_ && TvSample::exists_for(scan()); }
  bool searches_whole() const { return !weight_ && !TvSample::exists_for(scan()); }
  ProjectorSetup setup_for(const Scan& scan) const { return options_.setup_for(scan).projector; }
  TvSample sample_for(const Scan& scan) const { return {setup_for(scan), shape_, rows_}; }

  TvWeight search(const TvSample& sample, Operator& system_matrix, const TvSample::ReadRow& read) const {
    return sample.choose_weight(system_matrix, read, options_.fallback(kMin), options_.fallback(kMax));
  }

  void minimize(Operator& system_matrix, const SirtProblem& problem, TvWeight& weight, SolveObserver& observer,
                SolveReport& report) const {
    if (searches_whole() && !observer.resumes())
      weight = choose_tv_weight(system_matrix, shape_, problem.measured, problem.mask, problem.min, problem.max);
    solve_tv(system_matrix, shape_, options_.iterations(), problem, weight, observer, report);
  }

  // A yield's keys from zero on are the centre's. Below them is a weight for each volume, or each centre tried on it.
  Index weights_per_volume() const { return is_trial() ? output().extent.slices : 1; }

  void report_weight(const TvWeight& weight, Piece& piece) const {
    if (weight_) return;
    piece.yield.parts[-1 - piece.volume * weights_per_volume() - piece.wanted.first] = {weight.value};
    if (!keeps_trials()) return;
    for (const auto& [name, figure] :
         {std::pair("/weights", &TvWeight::Trial::weight), std::pair("/misses", &TvWeight::Trial::miss)}) {
      std::vector<double> values(TvWeight::kMostTrials, NAN);
      std::ranges::transform(weight.trials, values.begin(), figure);
      piece.store("tv" + suffix_ + name, 0, values);
    }
  }

  std::vector<Attribute> attributes(const Tally& yield) const override {
    Tally centers;
    std::vector<double> weights(weight_ ? 1 : output().volumes() * weights_per_volume(), weight_.value_or(0));
    for (const auto& [key, values] : yield.parts) {
      if (key < 0) {
        weights[-1 - key] = values[0];
      } else {
        centers.parts[key] = values;
      }
    }
    std::vector<Attribute> all = Reconstruction::attributes(centers);
    all.push_back({"/", "weight" + suffix_, weights});
    return all;
  }

  std::size_t solving_bytes(const DeviceModel& model, Workload load) const override {
    const ProjectorSetup setup = setup_for(scan());
    const Index systems = scan().couples_slices() ? 1 : load.output;
    const Extent grid = setup.scan.volume_extent(systems);
    std::size_t solving =
        tv_volumes(shape_) * grid.bytes() + tv_spare_bytes(setup.scan) + model.projector_bytes(setup, systems);
    if (searches_whole()) solving += grid.bytes() + scan().ray_extent(systems).bytes();
    if (searches_sample()) solving = std::max(solving, sample_for(scan()).bytes(model));
    return options_.laid_out_bytes(model, scan(), traits().sides, systems, false, solving) +
           output().extent.with_slices(load.several ? load.output : 0).bytes();
  }

  void solve(RunContext& context, const Scan& scan, std::span<Piece* const> pieces) const override {
    context.solver.reset();
    for (Piece* piece : pieces) solve_piece(context, scan, *piece);
  }

  void solve_piece(RunContext& context, const Scan& scan, Piece& piece) const {
    Device& device = context.device;
    const Index systems = systems_in(piece.wanted.count);
    SolveObserver observer(context, is_one_system(), piece, TeamOfOne::instance(), systems, options_.iterations());
    SirtInputs inputs{std::move(piece.data)};
    std::ranges::move(piece.sides, inputs.sides.begin());
    const auto side = [&](SirtSide which) { return inputs.sides[which].field_or(options_.fallback(which)); };
    SolveReport report{.non_finite = std::vector<Index>(systems)};
    report.non_finite[0] = device.apply(inputs.measured, ops::KeepFinite{side(kSinogramMask), NAN});
    options_.lay_out(context, scan, inputs, observer.resumes());
    device.apply(inputs.volume, ops::KeepFinite{Field::uniform(1), 0});

    TvWeight weight{weight_.value_or(0)};
    if (searches_sample() && !observer.resumes()) {
      const TvSample sample = sample_for(scan);
      SlicewiseOperator system_matrix(device, sample.demand().setup, sample.demand().slices());
      weight = search(sample, system_matrix, [&](Index row) {
        return copy_of(device, inputs.measured.slices({row, 1}));
      });
    }

    const Stopwatch stopwatch;
    const auto solve_part = [&](Operator& system_matrix, Range rows, Range slices) {
      context.projector_name = system_matrix.name();
      const auto own = [&](SirtSide which) { return side(which).from_slice(slices.first); };
      minimize(system_matrix,
               {Array(device, inputs.measured.slices(rows)), Array(device, inputs.volume.slices(slices)),
                own(kVolumeMask), own(kMin), own(kMax)},
               weight, observer, report);
    };
    if (is_one_system() && !scan.couples_slices()) {
      SlicewiseOperator system_matrix(device, setup_for(scan), rows_);
      solve_part(system_matrix, {0, rows_}, {0, rows_});
    } else {
      WholeOperator system_matrix(device, setup_for(scan));
      for (const Range stack : system_matrix.stacks_of(systems))
        solve_part(system_matrix, system_matrix.scan().rows_of(stack), system_matrix.scan().slices_of(stack));
    }
    options_.account(context, scan, report, observer.earlier_iterations(), scans_per_system(), stopwatch.seconds());
    inputs.sides = {};
    inputs.measured = {};
    hand_over(report, {0, systems}, piece);
    report_weight(weight, piece);
    piece.data = options_.padding().crop(device, std::move(inputs.volume));
  }

  /// In parallel and fan beam, a scan is that of one slice.
  double scans_per_system() const {
    return is_one_system() && !scan().couples_slices() ? static_cast<double>(rows_) : 1;
  }

  SplitDemand demand_for(const Scan& scan, const SplitLimits& limits) const {
    SplitDemand demand{.setup = setup_for(scan),
                       .volumes = 1 + tv_volumes(shape_) + (searches_whole() ? 1 : 0),
                       .scans = searches_whole() ? 2 : 1,
                       .volumes_at_once = 2 + tv_volumes(shape_),
                       .planar_slices = rows_};
    demand.kept_bytes = tv_spare_bytes(demand.setup.scan);
    SplitProblem::add_to(demand, *this, options_, limits.model);
    return demand;
  }

  SplitDemand sample_demand(const Scan& scan, SplitLimits limits) const {
    limits.output = {};
    return within_limits(sample_for(scan).demand(), limits);
  }

  std::optional<Split> plan_split(const DeviceModel& model, const SplitLimits& limits, int ranks) const override {
    if (limits.memory.device < least_split_bytes(limits)) return std::nullopt;
    return plan_split_solve(model, demand_for(scan(), limits), limits, ranks, options_.iterations());
  }

  std::size_t least_split_bytes(const SplitLimits& limits) const override {
    return std::max(tomobatch::least_split_bytes(within_limits(demand_for(scan(), limits), limits)),
                    searches_sample() ? tomobatch::least_split_bytes(sample_demand(scan(), limits)) : 0);
  }

  /// The first rank does it alone, before the solve's arrays take the memory.
  TvWeight search_for_team(Device& device, const Scan& scan, const Piece& piece, const SplitTask& task) const {
    if (task.team.rank() > 0) return TvWeight::of(task.team.broadcast_numbers({}));
    const SplitDemand demand = sample_demand(scan, task.limits);
    const SplitPlan plan = tomobatch::plan_split(demand, task.limits.memory, 1).value();
    const auto file = plan.is_on_device() ? nullptr : std::make_unique<UnnamedSpillFile>(task.spill_file);
    SlicewiseOperator system_matrix(device, TeamOfOne::instance(), demand, plan, file.get());
    TvWeight weight = search(sample_for(scan), system_matrix, [&](Index row) {
      return read_uncounted_rows(device, task, piece.volume, traits().sides[kSinogramMask], {row, 1});
    });
    task.team.broadcast_numbers(weight.numbers());
    return weight;
  }

  void run_split(RunContext& context, Piece& piece, const SplitTask& task) const override {
    const Scan scan = scan_for(piece);
    SolveObserver observer(context, true, piece, task.team, 1, options_.iterations());
    TvWeight weight{weight_.value_or(0)};
    if (searches_sample() && !observer.resumes()) weight = search_for_team(context.device, scan, piece, task);

    SplitSolve solve(context.device, demand_for(scan, task.limits), task, piece.volume);
    context.projector_name = solve.system_matrix().name();
    const Array volume = solve.system_matrix().make(Domain::volume, 1);
    SolveReport report;
    {
      const SplitProblem problem(solve, *this, options_, piece, volume, observer.resumes());
      report.non_finite = {problem.non_finite()};
      const Stopwatch stopwatch;
      minimize(solve.system_matrix(), problem.arrays(), weight, observer, report);
      options_.account(context, scan, report, observer.earlier_iterations(),
                       scans_per_system() * solve.share_of(volume), stopwatch.seconds());
    }
    report_center(piece);
    hand_over(report, {0, 1}, piece);
    report_weight(weight, piece);
    solve.emit(volume, options_.padding());
  }

  SirtOptions options_;
  std::optional<double> weight_;  // nothing for auto
  Index rows_;
  std::string suffix_;
  TvShape shape_;
};

}  // namespace

StageType tv_type() {
  const ParameterTable parameters{
      {.key = "weight",
       .type = Type::number,
       .help = "Of the total variation; auto chooses it by how well it predicts views that are held out",
       .fallback = "auto",
       .least = 0,
       .choices = {"auto"}},
      {.key = "iterations",
       .type = Type::integer,
       .help = "Each is one forward and one back projection",
       .fallback = "200",
       .least = 0,
       .most = 1e6},
      {.key = "scope",
       .type = Type::choice,
       .help = "Whether differences between slices count too",
       .fallback = "volume",
       .choices = {"volume", "slice"}},
      {.key = "min", .type = Type::number_or_file, .help = "Lower bound", .fallback = "0"},
      {.key = "max", .type = Type::number_or_file, .help = "Upper bound, which wins over min"},
      volume_mask_parameter(),
      sinogram_mask_parameter(),
      initial_parameter(),
      pad_parameter(),
      precision_parameter()};
  return {.name = "tv",
          .summary =
              "Least squares with a penalty on total variation. It removes noise and streaks but keeps edges, so it "
              "suits scans with few views or little dose.",
          .parameters = parameters,
          .plan = plan_stage<Tv>,
          .check = check_bounds,
          .takes = Domain::projections,
          .gives = Domain::volume};
}

}  // namespace tomobatch
