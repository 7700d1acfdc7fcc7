#pragma once

#include "io/input_file.hpp"

namespace tomobatch {

/// How a side file lies on the grid of the data.
struct SidePlacement {
  AxisOrder axes;
  std::array<bool, 3> reversed{};  // along the file's i, j, k
};

/// Nothing unless the file states an affine that puts each of its voxels on one of the data's. Along `free_axis` of a
/// slab, where it has a single slice or any number of frames, it may lie anywhere.
std::optional<SidePlacement> place_on_grid(const InputFile& side, const Layout& data, std::optional<int> free_axis);

/// Whether an affine tells where the voxels are. The identity is what a writer puts in that has none.
bool is_real(const Affine& affine, const std::optional<WorldSpace>& space);

}  // namespace tomobatch
