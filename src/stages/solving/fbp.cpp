#include "backend/slabs.hpp"
#include "core/search.hpp"
#include "files/line_reading.hpp"
#include "geometry/cone.hpp"
#include "geometry/fbp_geometry.hpp"
#include "solvers/patchwise.hpp"
#include "stages/common/splittable.hpp"
#include "stages/registry.hpp"
#include "stages/solving/magnitudes.hpp"
#include "stages/solving/reconstruction.hpp"

namespace tomobatch {
namespace {

const std::vector<std::string>& filter_names() {
  static const std::vector<std::string> names{"ramp", "shepp-logan", "cosine", "hamming", "hann"};
  return names;
}

class FbpStage final : public Reconstruction, Splittable {
 public:
  explicit FbpStage(const PlanContext& context)
      : Reconstruction(context, std::nullopt),
        filter_(filter_of(context.settings)),
        pad_(context.settings.integer("pad")),
        precision_(precision_of(context.settings)) {
    warn_of_fbp_limits(scan(), context.settings.place("filter"), context.warnings);
    if (scan().couples_slices()) traits_.splittable = this, traits_.rounds = 1, traits_.reads_lines = true;
    traits_.kept_bytes = Fbp::kept_bytes(setup_for(scan()));
    traits_.work_per_slice = Work::of(scan(), 2 * updates_per_slice());
  }

  Range rows_for(Range wanted) const override { return rows_seeing(scan(), wanted); }

  Tally gather(Device& device, const Piece& piece) const override {
    Tally tally = Reconstruction::gather(device, piece);
    if (scan().couples_slices()) tally.counts = count_magnitudes(device.summarize(piece.data, Field::uniform(1)));
    return tally;
  }

 private:
  FbpSetup setup_for(const Scan& scan) const { return {scan, filter_, pad_, precision_}; }
  FbpSetup setup_for(const Scan& scan, const Piece& piece) const {
    FbpSetup setup = setup_for(scan);
    if (scan.couples_slices()) setup.magnitude = magnitude_for_halves(piece.tallies[0]);
    return setup;
  }

  std::size_t solving_bytes(const DeviceModel& model, Workload load) const override {
    return output().extent.with_slices(load.output).bytes() +
           Fbp::working_bytes(model, setup_for(scan()), load.input, load.output);
  }

  void solve(RunContext& context, const Scan& scan, std::span<Piece* const> pieces) const override {
    Device& device = context.device;
    for (Piece* piece : pieces) {
      note_gaps(device, piece->data, *piece);
      Slab volume = device.make_slab(output().extent.with_slices(piece->wanted.count), Field::uniform(0));
      context.fbp_for(setup_for(scan, *piece)).add(piece->data, piece->slices, volume, piece->wanted);
      piece->data = std::move(volume);
    }
  }

  static void note_gaps(Device& device, const SlabView& measured, Piece& piece) {
    if (summarize_all(device, measured).count < measured.extent.voxels())
      piece.note("fbp: measurements that are not finite were interpolated", Piece::kUncounted);
  }

  /// On a circle a patch has all the rows that a slab sees, which keeps the bits.
  Index least_rows(Index slices) const {
    Index rows = 1;
    for (Index first = 0; scan().poses.empty() && first + slices <= scan().nz; ++first)
      rows = std::max(rows, rows_for({first, slices}).count);
    return rows;
  }

  std::size_t split_bytes(const SplitLimits& limits, Index slices) const {
    const ReadPatches patches(setup_for(scan()), slices);
    return output().extent.with_slices(slices).bytes() +
           std::max(limits.output.bytes, limits.input.bytes + patches.bytes(patches.least(least_rows(slices))));
  }

  std::optional<Split> plan_split(const DeviceModel& /*model*/, const SplitLimits& limits, int ranks) const override {
    if (ranks > 1 || split_bytes(limits, 1) > limits.memory.device) return std::nullopt;
    const Index slices = largest_allowed(std::min(limits.most_slices, output().extent.slices), [&](Index count) {
      return split_bytes(limits, count) + output().extent.with_slices(count).bytes() / 2 <= limits.memory.device;
    });
    return Split{.slab_slices = slices, .memory = {limits.memory.device}};
  }

  std::size_t least_split_bytes(const SplitLimits& limits) const override { return split_bytes(limits, 1); }

  void run_split(RunContext& context, Piece& piece, const SplitTask& task) const override {
    Device& device = context.device;
    const FbpSetup setup = setup_for(scan_for(piece), piece);
    const Slab volume = device.make_slab(output().extent.with_slices(piece.wanted.count), Field::uniform(0));
    const Index rows = rows_for(piece.wanted).count;
    const ReadPatches patches(setup, piece.wanted.count);
    const PatchSize size = patches
                               .largest(rows, !scan().poses.empty(),
                                        task.limits.memory.device - volume.extent.bytes() - task.limits.input.bytes)
                               .value_or(patches.least(least_rows(piece.wanted.count)));
    const auto read = [&](std::span<const int> lines, Range own_rows) {
      Slab measured = read_lines(device, task.input, piece.volume, lines, own_rows);
      task.run_head(measured, own_rows);
      note_gaps(device, measured, piece);
      return measured;
    };
    add_fbp_in_patches(device, setup, read, size, volume, piece.wanted);
    report_center(piece);
    emit_slab(device, task, volume, piece.wanted);
  }

  Filter filter_;
  int pad_;
  Precision precision_;
};

}  // namespace

Filter filter_of(const Settings& settings) {
  return static_cast<Filter>(std::ranges::find(filter_names(), settings.text("filter")) - filter_names().begin());
}

StageType fbp_type() {
  return {.name = "fbp",
          .summary =
              "Filtered back projection, which is FDK for a cone beam. Short scans and offset axes get their weights.",
          .parameters = {{.key = "filter",
                          .type = Type::choice,
                          .help = "From the sharpest to the smoothest",
                          .fallback = "ramp",
                          .choices = filter_names()},
                         pad_parameter(
                             "For objects wider than the detector: each view fades out over this many more columns"),
                         precision_parameter()},
          .plan = plan_stage<FbpStage>,
          .takes = Domain::projections,
          .gives = Domain::volume};
}

}  // namespace tomobatch
