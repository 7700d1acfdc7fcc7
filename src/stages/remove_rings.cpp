#include "algorithms/stripes.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class RemoveRings final : public Stage {
 public:
  explicit RemoveRings(const PlanContext& context)
      : Stage(context.input),
        size_(1 | static_cast<int>(context.settings.optional_number("size").value_or(
                      std::max<Index>(7, context.input.extent.columns / 100)))) {
    traits_.may_overflow = context.settings.name();
    traits_.allows_margins = true;
    traits_.work_per_slice.shared = static_cast<double>(output().extent.cells()) * kUpdatesForValue;
    traits_.resolved["size"] = Value::scalar(std::to_string(size_));
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return stripe_removal_bytes(output().extent.with_slices(std::min(load.input, kSlicesAtOnce)), size_);
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      for (const Range part : cut({0, piece->slices.count}, kSlicesAtOnce))
        remove_stripes(context.device, piece->data.slices(part), size_);
    }
  }

 private:
  static constexpr Index kSlicesAtOnce = 16;
  static constexpr double kUpdatesForValue = 1000;  // that take as long

  int size_;
};

}  // namespace

StageType remove_rings_type() {
  return {
      .name = "remove_rings",
      .summary =
          "Removes the stripes in sinograms that become rings, by the sorting method of Vo, Atwood and Drakopoulos "
          "(2018). Dead columns are interpolated.",
      .parameters =
          {{.key = "size",
            .type = Type::integer,
            .help = "Columns of the median, over twice the widest stripe; 1% of the columns if absent, and at least 7",
            .least = 3,
            .most = 255}},
      .plan = plan_stage<RemoveRings>,
      .takes = Domain::projections};
}

}  // namespace tomobatch
