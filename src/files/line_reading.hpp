#pragma once

#include "files/stored_array.hpp"

namespace tomobatch {

/// These lines of some slices, in this order. It takes up to four times the slab's memory.
Slab read_lines(Device& device, const StoredArray& array, Index volume, std::span<const int> lines, Range slices);

}  // namespace tomobatch
