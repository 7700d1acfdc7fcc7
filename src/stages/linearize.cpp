#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class Linearize final : public Stage {
 public:
  explicit Linearize(const PlanContext& context) : Stage(context.input) {
    std::ranges::transform(context.settings.numbers("coefficients"), polynomial_.coefficients,
                           [](double coefficient) { return static_cast<float>(coefficient); });
    traits_.may_overflow = context.settings.name();
    traits_.keeps_lines_apart = traits_.allows_margins = true;
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) context.device.apply(piece->data, polynomial_);
  }

 private:
  ops::Polynomial polynomial_{};
};

}  // namespace

StageType linearize_type() {
  return {.name = "linearize",
          .summary = "Corrects beam hardening, after minus_log: p becomes c1 p + c2 p^2 + ...",
          .parameters = {{.key = "coefficients",
                          .type = Type::number,
                          .help = "[c1, c2, ...]",
                          .required = true,
                          .most_entries = ops::Polynomial::kMostTerms}},
          .plan = plan_stage<Linearize>,
          .takes = Domain::projections};
}

}  // namespace tomobatch
