#include "backend/slabs.hpp"
#include "core/search.hpp"
#include "geometry/cone.hpp"
#include "geometry/layers.hpp"
#include "solvers/patchwise.hpp"
#include "stages/common/splittable.hpp"
#include "stages/registry.hpp"
#include "stages/solving/magnitudes.hpp"
#include "stages/solving/reconstruction.hpp"

namespace tomobatch {
namespace {

class Project final : public Stage, Splittable {
 public:
  explicit Project(const PlanContext& context) : Stage(context.geometry.projections_of(context.input)) {
    ScanSpec of_volume = context.geometry;  // the job's grid is for a later solver
    of_volume.volume_size.clear();
    of_volume.voxel_size.clear();
    scan_ = of_volume.for_projections(output(), context.warnings);
    if (scan_.couples_slices()) traits_.flow = Flow::overlapping;
    if (scan_.couples_slices() && can_project_in_boxes(scan_)) traits_.splittable = this;
    traits_.scan = &scan_;
    traits_.may_overflow = context.settings.name();
    precision_ = precision_to_project(scan_, precision_of(context.settings));
    if (precision_ == Precision::mixed && scan_.couples_slices()) traits_.rounds = 1;
    const double updates = scan_.updates() / static_cast<double>(scan_.row_window.count);
    traits_.work_per_slice = precision_ == Precision::mixed ? Work::of(scan_, updates) : Work{.unshared = updates};
  }

  Tally gather(Device& device, const Piece& piece) const override {
    return {.counts = count_magnitudes(device.summarize(piece.data, Field::uniform(1)))};
  }

  Range needs(Range wanted) const override { return slices_seen_by(scan_, wanted); }
  std::size_t working_bytes(const DeviceModel& model, Workload load) const override {
    const ProjectorSetup setup = {
        windowed(scan_, {0, std::min<Index>(load.input, scan_.nz)}, {0, std::min<Index>(load.output, scan_.rows)}), 1,
        precision_};
    return output().extent.with_slices(load.output).bytes() + model.projector_bytes(setup, load.output);
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    Device& device = context.device;
    for (Piece* piece : pieces) {
      drop_non_finite(device, piece->data, *piece);
      const Rounding rounding = rounding_for(device, *piece);
      const auto projector =
          device.make_projector({windowed(scan_, piece->slices, piece->wanted), 1, rounding.precision});
      Slab rays = device.make_slab(output().extent.with_slices(piece->wanted.count));
      for (const Range stack : stacks(*projector, scan_.couples_slices() ? 1 : piece->wanted.count)) {
        const auto projection = projector->open(std::span(rounding.magnitudes).subspan(stack.first, stack.count));
        projection->load_volume(piece->data.field().from_slice(stack.first), Field::uniform(1));
        projection->integrate(0, rays.slices(stack).values);
      }
      piece->data = std::move(rays);
    }
  }

 private:
  struct Rounding {
    Precision precision;
    std::vector<float> magnitudes;  // of each system
  };

  Rounding rounding_for(Device& device, const Piece& piece) const {
    if (precision_ == Precision::float32) return {precision_, std::vector(piece.wanted.count, 1.0F)};
    if (scan_.couples_slices()) {
      const std::optional<float> magnitude = magnitude_for_halves(piece.tallies[0]);
      return {magnitude ? precision_ : Precision::float32, {magnitude.value_or(1)}};
    }
    Rounding rounding{precision_};
    for (const Summary& slice : device.summarize(piece.data, Field::uniform(1)))
      rounding.magnitudes.push_back(slice.magnitude());
    return rounding;
  }

  /// Slabs overlap, and each voxel is to count once. So only whether there are any is told.
  static void drop_non_finite(Device& device, const SlabView& voxels, Piece& piece) {
    if (device.apply(voxels, ops::KeepFinite{Field::uniform(1), 0}) > 0)
      piece.note("project: voxels that are not finite count as zero", Piece::kUncounted);
  }

  std::size_t split_bytes(const SplitLimits& limits, Index rows) const {
    Index slices = 1;
    for (Index first = 0; first + rows <= scan_.rows; ++first) slices = std::max(slices, needs({first, rows}).count);
    return output().extent.with_slices(rows).bytes() +
           std::max(limits.output.bytes, projection_box_bytes(scan_, slices, 1));
  }

  std::optional<Split> plan_split(const DeviceModel& /*model*/, const SplitLimits& limits, int ranks) const override {
    if (ranks > 1 || split_bytes(limits, 1) > limits.memory.device) return std::nullopt;
    const Index rows = largest_allowed(std::min(limits.most_slices, output().extent.slices), [&](Index count) {
      return split_bytes(limits, count) + output().extent.with_slices(count).bytes() <= limits.memory.device;
    });
    return Split{.slab_slices = rows, .memory = {limits.memory.device}};
  }

  std::size_t least_split_bytes(const SplitLimits& limits) const override { return split_bytes(limits, 1); }

  void run_split(RunContext& context, Piece& piece, const SplitTask& task) const override {
    Device& device = context.device;
    const Slab rays = device.make_slab(output().extent.with_slices(piece.wanted.count));
    const Index thickness = largest_allowed(std::max({scan_.nx, scan_.ny, scan_.nz}), [&](Index count) {
      return rays.extent.bytes() + projection_box_bytes(scan_, needs(piece.wanted).count, count) <=
             task.limits.memory.device;
    });
    const auto read = [&](const VoxelBox& box) {
      Slab voxels = read_slab(device, task.input.box({box.x, box.y, box.slices}), piece.volume, {0, box.slices.count});
      drop_non_finite(device, voxels, piece);
      return voxels;
    };
    const Rounding rounding = rounding_for(device, piece);
    project_in_boxes(device, {scan_, 1, rounding.precision}, rounding.magnitudes[0], read, thickness, rays,
                     piece.wanted);
    emit_slab(device, task, rays, piece.wanted);
  }

  Scan scan_;
  Precision precision_ = Precision::float32;
};

}  // namespace

Precision precision_to_project(const Scan& scan, Precision wanted) {
  // The plain cone's halves would round by how the volume is cut.
  return wanted == Precision::mixed && (!scan.couples_slices() || plan_layers(scan, 1)) ? wanted : Precision::float32;
}

StageType project_type() {
  return {.name = "project",
          .summary =
              "Line integrals of a volume by the job's geometry. A later solver's default grid and affine are that "
              "volume's.",
          .parameters = {precision_parameter("float32")},  // a simulation's truth should not be rounded unasked
          .plan = plan_stage<Project>,
          .takes = Domain::volume,
          .gives = Domain::projections};
}

}  // namespace tomobatch
