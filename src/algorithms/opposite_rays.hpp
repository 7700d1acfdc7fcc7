#pragma once

#include "algorithms/evidence.hpp"
#include "geometry/coverage.hpp"

// Compares rays with those that measure the same line from the other side.

namespace tomobatch {

/// Finds the views on both sides of a place along a scan's arc, or the two that lead up to it at an end.
class ViewsAlongArc {
 public:
  struct Between {
    int first;
    int second;
    float share;  // of the second
  };

  /// Of every `step`-th view.
  ViewsAlongArc(const Scan& scan, const Arc& arc, int step = 1);
  Between at(double place) const;

 private:
  std::map<double, int> lines_;  // by place
};

/// A fan's sinogram, reduced.
std::vector<double> turning_evidence(Device& device, const SlabView& sinogram);
/// Whether opposite rays agree clearly better if the angles are negated. A centre that `was_found` under the
/// wrong angles may be far off.
bool turns_the_other_way(const Scan& scan, const std::vector<double>& evidence, bool was_found);

}  // namespace tomobatch
