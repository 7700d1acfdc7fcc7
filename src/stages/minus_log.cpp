#include "stages/registry.hpp"
#include "stages/transmission_flaws.hpp"

namespace tomobatch {
namespace {

class MinusLog final : public TakesTransmission {
 public:
  explicit MinusLog(const PlanContext& context)
      : TakesTransmission(context.input), floor_(static_cast<float>(context.settings.number("floor"))) {
    traits_.keeps_lines_apart = true;
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces)
      piece->apply_noting(context.device, "minus_log: pixels raised to the floor",
                          [&](Index /*first*/) { return ops::MinusLog{floor_}; });
  }

 private:
  float floor_;
};

}  // namespace

StageType minus_log_type() {
  return {.name = "minus_log",
          .summary = "Turns transmission into line integrals: -ln(max(p, floor)).",
          .parameters = {{.key = "floor",
                          .type = Type::number,
                          .help = "Lower values are raised to this, and counted",
                          .fallback = "1e-06",
                          .least = kPositive}},
          .plan = plan_stage<MinusLog>};
}

}  // namespace tomobatch
