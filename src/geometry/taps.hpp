#pragma once

namespace tomobatch {

/// Along one axis, a sample is made of these two values, with `share` of the second. A block mean is of all from one to
/// the other.
struct Taps {
  int first;
  int second;
  float share;
};

}  // namespace tomobatch
