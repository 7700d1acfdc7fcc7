#include "stages/solving/axis_flaws.hpp"

#include "algorithms/center.hpp"
#include "algorithms/opposite_rays.hpp"
#include "geometry/cone.hpp"

namespace tomobatch {

AxisCheck::AxisCheck(const PlanContext& context, const Scan& scan) : scan_(&scan), has_roll_(context.geometry.leans()) {
  // Fewer views are too far apart to compare with what lies between them.
  constexpr Index kLeastViews = 48;
  if (context.input.projected || !scan.poses.empty() || !context.geometry.trial_centers.empty() ||
      std::ssize(scan.angles) < kLeastViews || !has_opposite_views(scan))
    return;
  const Index rows = context.input.extent.slices;
  if (rows >= 2 * LeanFinder::kLeastRows)
    lean_.emplace(scan, rows, context.geometry.pixel_aspect(context.input), std::max(128, scan.columns / 8));
  if (scan.beam != Beam::parallel) central_row_ = central_row(scan, rows);
}

Evidence AxisCheck::evidence(Device& device, const Sinograms& sinograms) const {
  Evidence evidence = lean_ ? lean_->evidence(device, sinograms) : Evidence();
  if (central_row_ && overlap(sinograms.rows(), {*central_row_, 1}).count > 0)
    evidence[0] = turning_evidence(device, sinograms.row(*central_row_));
  return evidence;
}

std::vector<std::string> AxisCheck::flaws(const Evidence& evidence, double center) const {
  Scan scan = *scan_;
  scan.center = center;
  if (evidence.contains(0) && turns_the_other_way(scan, evidence.at(0), center != scan_->center)) {
    return {
        "the scan seems to turn the other way than the job says. Negate geometry.angles, as in {start: 0, stop: -360}"};
  }
  if (!lean_ || !lean_->leans(evidence, center)) return {};
  return {has_roll_ ? "the rotation axis still seems to lean. Check geometry.roll and its sign"
                    : "the rotation axis seems to lean. Set geometry.roll: auto"};
}

}  // namespace tomobatch
