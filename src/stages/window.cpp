#include "stages/common/counting.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class Window final : public Stage {
 public:
  explicit Window(const PlanContext& context)
      : Stage(context.input),
        counted_(context, traits_),
        range_(context.settings.numbers("range")),
        target_(context.settings.numbers("to")),
        table_("window" + context.suffix + "/range") {
    traits_.may_repeat = !range_.empty();
    if (!range_.empty()) return;
    percentiles_.emplace(context.settings.numbers("percentiles"), output());
    traits_.rounds = percentiles_->rounds();
    traits_.foresee = VolumePercentiles::foresee;
    traits_.tables.push_back({table_, {2}, ElementType::float64});
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload /*load*/) const override {
    return percentiles_ ? percentiles_->working_bytes() : 0;
  }
  Tally gather(Device& device, const Piece& piece) const override {
    return percentiles_->gather(device, piece, counted_.of(piece));
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const std::vector<double> range = percentiles_ ? found_range(*piece) : range_;
      if (!range.empty()) context.device.apply(piece->data, stretch_of(range[0], range[1]));
    }
  }

 private:
  std::vector<double> found_range(Piece& piece) const {
    std::vector<double> range = percentiles_->values(piece.tallies);
    if (piece.slices.first == 0) piece.store(table_, 0, range.empty() ? std::vector<double>(2, NAN) : range);
    if (range.empty()) {
      piece.note("window: a volume has no finite, unmasked voxel to count, and is left as it is", Piece::kUncounted);
    } else if (range[0] == range[1]) {
      piece.note("window: both percentiles fall on one value, so a volume is now constant. Widen them, or give a mask",
                 Piece::kUncounted);
    }
    return range;
  }

  ops::Stretch stretch_of(double low, double high) const {
    if (target_.empty()) return {.least = static_cast<float>(low), .most = static_cast<float>(high)};
    const double last = low < high ? target_[1] : target_[0];
    return {low, low < high ? (last - target_[0]) / (high - low) : 1, target_[0],
            static_cast<float>(std::min(target_[0], last)), static_cast<float>(std::max(target_[0], last))};
  }

  CountedVoxels counted_;
  std::vector<double> range_;
  std::vector<double> target_;
  std::string table_;
  std::optional<VolumePercentiles> percentiles_;
};

void check_window(const Settings& settings, Mistakes& mistakes) {
  if (!settings.was_typed("range") && !settings.was_typed("percentiles"))
    mistakes.add(settings, "range", "is missing. Give it as [low, high], or give percentiles");
  if (settings.was_typed("range") && settings.was_typed("percentiles"))
    mistakes.add(settings, "percentiles", "range sets the window already. Give only one of them");
  check_ends(settings, "range", "[-160, 240]", mistakes);
  check_ends(settings, "percentiles", "[0.5, 99.5]", mistakes);
  if (const std::vector<double> ends = settings.numbers("to"); !ends.empty() && ends.front() == ends.back())
    mistakes.add(settings, "to", "expected two different numbers, such as [0, 1]");
}

}  // namespace

StageType window_type() {
  return {
      .name = "window",
      .summary = "Clamps the values to a range. NaN stays NaN.",
      .parameters = {{.key = "range", .type = Type::number, .help = "[low, high]", .most_entries = 2},
                     {.key = "percentiles",
                      .type = Type::number,
                      .help = "In place of range: [low, high] of each volume, as NumPy's",
                      .least = 0,
                      .most = 100,
                      .most_entries = 2},
                     {.key = "to",
                      .type = Type::number,
                      .help = "[a, b]: low is then mapped to a, and high to b",
                      .most_entries = 2},
                     mask_parameter("mask", "Only the voxels that it keeps count for percentiles; all are clamped")},
      .plan = plan_stage<Window>,
      .check = check_window,
      .keeps_attenuation = false};
}

}  // namespace tomobatch
