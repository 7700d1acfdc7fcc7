#pragma once

#include "algorithms/lean.hpp"
#include "stages/common/plan_context.hpp"

namespace tomobatch {

/// Tells whether the axis of a measured scan leans, or turns the other way, than its job says.
class AxisCheck {
 public:
  /// The scan must outlive it.
  AxisCheck(const PlanContext& context, const Scan& scan);

  bool can_tell() const { return lean_.has_value() || central_row_.has_value(); }
  Evidence evidence(Device& device, const Sinograms& sinograms) const;
  std::vector<std::string> flaws(const Evidence& evidence, double center) const;

 private:
  const Scan* scan_;
  std::optional<LeanFinder> lean_;
  std::optional<Index> central_row_;  // of a fan or cone
  bool has_roll_;
};

}  // namespace tomobatch
