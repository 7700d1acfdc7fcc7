#include "algorithms/spread.hpp"
#include "stages/common/counting.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class Standardize final : public Stage {
 public:
  explicit Standardize(const PlanContext& context)
      : Stage(context.input), counted_(context, traits_), group_("standardize" + context.suffix) {
    traits_.rounds = 1;
    traits_.spans_batch = context.settings.text("scope") == "batch";
    traits_.may_overflow = context.settings.name();
    for (const char* name : {"/mean", "/deviation"})
      traits_.tables.push_back({group_ + name, {1}, ElementType::float64});
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload /*load*/) const override {
    return output().extent.with_slices(1).bytes();
  }
  Tally gather(Device& device, const Piece& piece) const override {
    auto [sums, values] = Spread::sum_up(device, piece.data, counted_.of(piece));
    return {values.min, values.max, std::move(sums)};
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const Tally& tally = piece->tallies[0];
      const Spread spread = tally.low == tally.high ? Spread{tally.low, 0} : Spread::of(tally.counts);
      if (piece->slices.first == 0) {
        piece->store(group_ + "/mean", 0, std::array{spread.mean});
        piece->store(group_ + "/deviation", 0, std::array{spread.deviation});
      }
      if (std::isnan(spread.mean)) {
        piece->note("standardize: a volume has no finite, unmasked voxel to count, and is left as it is",
                    Piece::kUncounted);
        continue;
      }
      if (spread.deviation == 0)
        piece->note("standardize: the counted voxels are all equal, so only their mean is subtracted",
                    Piece::kUncounted);
      context.device.apply(piece->data, ops::Stretch{spread.mean, spread.deviation == 0 ? 1 : 1 / spread.deviation});
    }
  }

 private:
  CountedVoxels counted_;
  std::string group_;  // of its tables
};

}  // namespace

StageType standardize_type() {
  return {.name = "standardize",
          .summary = "(value - mean) / standard deviation. NaN stays NaN, and the result keeps both figures.",
          .parameters = {mask_parameter("mask", "Only the voxels that it keeps are counted; all are mapped"),
                         {.key = "scope",
                          .type = Type::choice,
                          .help = "What has a mean and a deviation of its own; a batch is all items",
                          .fallback = "volume",
                          .choices = {"volume", "batch"}}},
          .plan = plan_stage<Standardize>,
          .keeps_attenuation = false};
}

}  // namespace tomobatch
