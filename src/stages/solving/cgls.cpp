#include "solvers/cgls.hpp"
#include "stages/registry.hpp"
#include "stages/solving/reconstruction.hpp"
#include "stages/solving/solve_observer.hpp"
#include "stages/solving/split_solve.hpp"

namespace tomobatch {
namespace {

class Cgls final : public Reconstruction, Splittable {
 public:
  explicit Cgls(const PlanContext& context)
      : Reconstruction(context, context.settings.integer("iterations")),
        iterations_(context.settings.integer("iterations")),
        padding_(scan(), context.settings.integer("pad"), context.settings.place("pad")),
        precision_(precision_of(context.settings)),
        is_one_slice_(has_one_slice(context)) {
    if (scan().couples_slices()) traits_.splittable = this;
    traits_.reads_rows_once = ranks_own_whole_rows(scan());
  }

 private:
  ProjectorSetup setup_for(const Scan& scan) const { return {padding_.widen(scan), 1, precision_, is_one_slice_}; }

  std::size_t solving_bytes(const DeviceModel& model, Workload load) const override {
    const ProjectorSetup setup = setup_for(scan());
    const Index systems = systems_in(load.output);
    return setup.scan.volume_extent(systems).bytes() + cgls_working_bytes(model, setup, systems) +
           output().extent.with_slices(load.several ? load.output : 0).bytes();
  }

  void solve(RunContext& context, const Scan& scan, std::span<Piece* const> pieces) const override {
    Device& device = context.device;
    WholeOperator system_matrix(device, setup_for(scan));
    for (Piece* piece : pieces) {
      const Index systems = systems_in(piece->wanted.count);
      Slab volume = device.make_slab(system_matrix.scan().volume_extent(systems));
      SolveObserver observer(context, is_one_system(), *piece, TeamOfOne::instance(), systems, iterations_);
      hand_over(solve_cgls(system_matrix, iterations_, piece->data, volume, observer), {0, systems}, *piece);
      piece->data = padding_.crop(device, std::move(volume));
    }
  }

  std::optional<Split> plan_split(const DeviceModel& model, const SplitLimits& limits, int ranks) const override {
    return plan_split_solve(model, cgls_demand(setup_for(scan())), limits, ranks, iterations_);
  }

  std::size_t least_split_bytes(const SplitLimits& limits) const override {
    return tomobatch::least_split_bytes(within_limits(cgls_demand(setup_for(scan())), limits));
  }

  /// Conjugate gradients magnify any change in the order of a sum.
  bool splits_freely() const override { return false; }

  void run_split(RunContext& context, Piece& piece, const SplitTask& task) const override {
    const Scan scan = scan_for(piece);
    SolveObserver observer(context, true, piece, task.team, 1, iterations_);
    SplitSolve solve(context.device, cgls_demand(setup_for(scan)), task, piece.volume);
    const Array volume = solve.system_matrix().make(Domain::volume, 1);
    Index counted_by_the_solver = 0;
    SolveReport report;
    solve_cgls(solve.system_matrix(), iterations_, solve.read_scan({}, counted_by_the_solver), volume, observer,
               report);
    report_center(piece);
    hand_over(report, {0, 1}, piece);
    solve.emit(volume, padding_);
  }

  int iterations_;
  Padding padding_;
  Precision precision_;
  bool is_one_slice_;
};

}  // namespace

StageType cgls_type() {
  return {.name = "cgls",
          .summary =
              "Conjugate gradients for least squares. It needs far fewer iterations than plain SIRT, takes no bounds, "
              "and fits the noise if it runs long.",
          .parameters = {{.key = "iterations",
                          .type = Type::integer,
                          .help = "Each is one forward and one back projection",
                          .fallback = "20",
                          .least = 0,
                          .most = 1e6},
                         pad_parameter(),
                         precision_parameter()},
          .plan = plan_stage<Cgls>,
          .takes = Domain::projections,
          .gives = Domain::volume};
}

}  // namespace tomobatch
