#pragma once

#include <cuda.h>

#include <array>

#include "cuda/planar/tile_plan.hpp"

namespace tomobatch::gpu {

constexpr int kBoxHeights = 8;

/// Tells Hopper's copy engine how to fetch 1 to kBoxHeights times kBoxRows rows of one line of an operand in halves.
/// They arrive 128 bytes apart and swizzled. Rows, lines and lanes that the operand lacks arrive as zeros.
struct RowMaps {
  CUtensorMap of_height[kBoxHeights];
};

/// An axis of an operand, with its stride in rows.
struct Axis {
  Index count;
  Index stride;
};

/// The axes are those of the rows in a line, of the lines, and of the groups.
RowMaps map_rows(void* operand, int lanes, const std::array<Axis, 3>& axes);

}  // namespace tomobatch::gpu
