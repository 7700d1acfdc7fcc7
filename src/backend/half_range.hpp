#pragma once

#include <cmath>

#include "core/portable.hpp"

namespace tomobatch {

/// The power of two that brings `magnitude` to just under 2^14: a quarter of a half's range, with all of its
/// precision left for the far smaller values that are typical.
TOMOBATCH_PORTABLE float scale_for(float magnitude) {
  if (!(magnitude > 0)) return 1;
  return ldexpf(1, at_most(13 - at_most(ilogbf(magnitude), 128), 120));
}

}  // namespace tomobatch
