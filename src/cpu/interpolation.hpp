#pragma once

#include "backend/image_ops.hpp"

namespace tomobatch::cpu {

/// Does what the operation does, but blends the four lines of the source around each line once.
void interpolate(SlabView slab, const ops::Interpolate& op, Index slice, Range lines);

}  // namespace tomobatch::cpu
