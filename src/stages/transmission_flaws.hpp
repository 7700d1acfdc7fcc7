#pragma once

#include "algorithms/exposure.hpp"
#include "stages/common/stage.hpp"

namespace tomobatch {

/// A stage that takes transmissions, and so can tell what the corrections before it have left.
class TakesTransmission : public Stage {
 public:
  explicit TakesTransmission(const Layout& input) : Stage(input) {
    traits_.inspects = input.domain == Domain::projections;
    traits_.allows_margins = true;
  }

  Evidence inspect(Device& device, const Piece& piece) const final {
    return transmission_evidence(device, piece.own_rows(), output().extent.slices);
  }

  std::vector<std::string> flaws(const Evidence& evidence, const Tally& /*yield*/) const final {
    std::vector<std::string> found;
    if (shows_zingers(evidence, output().extent))
      found.emplace_back("the views have zingers, lone bright pixels that become streaks. Add remove_zingers");
    if (shows_drift(evidence)) {
      found.emplace_back(
          "the beam drifts away from its flats during the scan. Set normalize.flats_after, or normalize.air");
    }
    return found;
  }
};

}  // namespace tomobatch
