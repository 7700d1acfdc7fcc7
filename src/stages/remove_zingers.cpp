#include "algorithms/zingers.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class RemoveZingers final : public Stage {
 public:
  explicit RemoveZingers(const PlanContext& context)
      : Stage(context.input),
        reach_(context.settings.integer("size") / 2),
        threshold_(context.settings.optional_number("threshold")) {
    traits_.margin = reach_;
    traits_.allows_margins = true;
    traits_.work_per_slice.shared = static_cast<double>(output().extent.cells()) * kUpdatesForValue;
    if (threshold_) return;
    traits_.rounds = 1;
    for (const Index row : sampled_rows()) traits_.sample.push_back(needs({row, 1}));
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return std::max(output().extent.with_slices(load.output).bytes(), noise_evidence_bytes(output().extent));
  }

  Tally gather(Device& device, const Piece& piece) const override {
    Tally tally;
    for (const Index row : sampled_rows()) {
      if (overlap(needs({row, 1}), piece.slices) == needs({row, 1}))
        tally.parts[row] = noise_evidence(device, {piece.data, reach_}, row - piece.slices.first);
    }
    return tally;
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const ops::ZingerLimit limit = threshold_ ? ops::ZingerLimit{static_cast<float>(1 + *threshold_)}
                                                : limit_above_noise(piece->tallies[0].parts);
      Slab cleaned = context.device.make_slab(output().extent.with_slices(piece->wanted.count));
      context.device.apply(
          cleaned, ops::ReplaceZingers{{piece->data, reach_}, piece->wanted.within(piece->slices).first, limit});
      piece->data = std::move(cleaned);
    }
  }

 private:
  static constexpr double kUpdatesForValue = 200;  // that take as long

  std::vector<Index> sampled_rows() const {
    return RowSample(output().extent.slices, 5).within({0, output().extent.slices});
  }

  int reach_;
  std::optional<double> threshold_;
};

void check_remove_zingers(const Settings& settings, Mistakes& mistakes) {
  if (settings.has("size") && settings.integer("size") % 2 == 0)
    mistakes.add(settings, "size", "expected an odd number, so that the pixel is in the middle");
}

}  // namespace

StageType remove_zingers_type() {
  return {.name = "remove_zingers",
          .summary =
              "Before minus_log: a pixel above (1 + threshold) times the median of its neighbours in the frame becomes "
              "that median.",
          .parameters = {{.key = "threshold",
                          .type = Type::number,
                          .help = "Five times the noise at the pixel's level if absent, and at least 0.1",
                          .least = 0,
                          .most = 1e6},
                         {.key = "size",
                          .type = Type::integer,
                          .help = "The side of the neighbourhood, an odd number",
                          .fallback = "3",
                          .least = 3,
                          .most = 15}},
          .plan = plan_stage<RemoveZingers>,
          .check = check_remove_zingers,
          .takes = Domain::projections};
}

}  // namespace tomobatch
