#pragma once

#include <string>

#include "algorithms/evidence.hpp"

// Finds the column of the rotation axis. Seen from the other side, a line through the object lands on the mirrored
// column, so the right centre is the one about which opposite views agree best.

namespace tomobatch {

/// Whether the angles reach far enough around for any line to be seen from both sides, or nearly.
bool has_opposite_views(const Scan& scan);

/// What some sinograms, from the row `first` of all `rows` on, say of the centre. It takes two more of them.
Evidence center_evidence(Device& device, const Scan& scan, const SlabView& sinograms, Index first, Index rows);

struct FoundCenter {
  double column;
  std::string doubt;  // why it may be wrong; empty if nothing says so
};
FoundCenter best_center(const Scan& scan, const Evidence& evidence);

}  // namespace tomobatch
