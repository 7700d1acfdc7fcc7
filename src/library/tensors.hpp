#pragma once

#include <tomobatch/tomobatch.hpp>

#include "backend/slab.hpp"

// Between a caller's tensors and slabs. Wrong shapes throw JobError.

namespace tomobatch {

Index values_in(const Sizes& shape);
/// "(3, 4)".
std::string to_text(const Sizes& shape);
bool ends_with(const Sizes& shape, const Sizes& last_axes);

/// The shape of the result, when `input` ends in the axes `from`, which become `to`.
Sizes mapped_shape(const Sizes& input, const Sizes& from, const Sizes& to);
/// Throws unless the output has that shape, and memory of its own.
void require_result(const ConstTensor& input, const Tensor& output, const Sizes& shape);

/// The size of the third axis from the last, or 1.
inline Index rows_in(const Sizes& shape) { return shape.size() > 2 ? shape[shape.size() - 3] : 1; }
/// With all axes but the last two as its slices.
SlabView slab_of(const ConstTensor& tensor);

}  // namespace tomobatch
