#include <fmt/format.h>
#include <fmt/ranges.h>

#include "algorithms/regridding.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

constexpr double kLongestAxis = 1e6;

class Resample final : public Stage {
 public:
  Resample(Layout output, const Sampling& sampling) : Stage(std::move(output)), sampling_(sampling) {
    traits_.flow = Flow::overlapping;
    traits_.may_repeat = true;
  }

  Range needs(Range wanted) const override { return sampling_.needs(wanted); }
  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return sampling_bytes(sampling_, load.output);
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    if (sampling_.changes_nothing()) return;
    for (Piece* piece : pieces) piece->data = sample_slab(context.device, piece->data, sampling_, piece->wanted);
  }

 private:
  Sampling sampling_;
};

std::unique_ptr<Stage> plan_resample(const PlanContext& context) {
  const std::vector<double> given = context.settings.numbers("spacing");
  const std::array wanted{given.front(), given[given.size() / 2], given.back()};
  const std::array<double, 3> own = voxel_lengths(context.input.affine);
  const Selection all = all_of(context.input.extent);
  std::array<double, 3> counts{};
  for (int axis = 0; axis < 3; ++axis) {
    if (!(own[axis] > 0 && std::isfinite(own[axis])))
      context.mismatch("spacing", fmt::format("the affine gives no length along {}. Repair the header", "ijk"[axis]));
    counts[axis] = resampled_count(all[axis].count, own[axis], wanted[axis]);
  }
  if (std::ranges::max(counts) > kLongestAxis || counts[0] * counts[1] > kMostCells) {
    context.mismatch("spacing", fmt::format("from voxels of {:g}, that makes a grid of {:g}, which is too large. Is it "
                                            "in the unit of the affine?",
                                            fmt::join(own, " x "), fmt::join(counts, " x ")));
  }
  Sampling sampling{.sampler = context.settings.text("method") == "nearest" ? Sampler::nearest : Sampler::linear};
  for (int axis = 0; axis < 3; ++axis)
    sampling.axes[axis] = {all[axis].count, static_cast<Index>(counts[axis]), all[axis].middle(),
                           wanted[axis] / own[axis]};
  context.use.notes.push_back(fmt::format("resampled from voxels of {}", fmt::join(own, " x ")));
  Layout output = sampled(context.input, sampling);
  output.spacing = wanted;
  return std::make_unique<Resample>(std::move(output), sampling);
}

void check_resample(const Settings& settings, Mistakes& mistakes) {
  if (settings.numbers("spacing").size() == 2)
    mistakes.add(settings, "spacing", "expected one number, or three for i, j and k");
}

}  // namespace

StageType resample_type() {
  return {.name = "resample",
          .summary =
              "Puts a volume on a grid of another spacing around the same centre, without smoothing. The affine and "
              "side files follow.",
          .parameters = {{.key = "spacing",
                          .type = Type::number,
                          .help = "[i, j, k], or one for all, in the unit of the affine",
                          .required = true,
                          .least = kPositive,
                          .most_entries = 3},
                         {.key = "method",
                          .type = Type::choice,
                          .help = "Labels need nearest",
                          .fallback = "linear",
                          .choices = {"linear", "nearest"}}},
          .plan = plan_resample,
          .check = check_resample,
          .takes = Domain::volume,
          .takes_channels = true};
}

}  // namespace tomobatch
