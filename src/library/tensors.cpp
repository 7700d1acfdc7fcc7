#include "library/tensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace tomobatch {

Index values_in(const Sizes& shape) { return std::reduce(shape.begin(), shape.end(), Index{1}, std::multiplies()); }

std::string to_text(const Sizes& shape) { return fmt::format("({})", fmt::join(shape, ", ")); }

bool ends_with(const Sizes& shape, const Sizes& last_axes) {
  return shape.size() >= last_axes.size() && std::equal(last_axes.rbegin(), last_axes.rend(), shape.rbegin());
}

Sizes mapped_shape(const Sizes& input, const Sizes& from, const Sizes& to) {
  if (!ends_with(input, from) || std::ranges::any_of(input, [](Index size) { return size < 0; }))
    throw JobError(fmt::format("expected the shape (..., {}), but found {}", fmt::join(from, ", "), to_text(input)));
  Sizes shape(input.begin(), input.end() - std::ssize(from));
  shape.insert(shape.end(), to.begin(), to.end());
  return shape;
}

void require_result(const ConstTensor& input, const Tensor& output, const Sizes& shape) {
  if (output.shape != shape)
    throw JobError(fmt::format("the result needs the shape {}, but has {}", to_text(shape), to_text(output.shape)));
  if (values_in(shape) == 0) return;
  if (input.values == nullptr || output.values == nullptr) throw JobError("a tensor has no values");
  const std::less<const float*> is_before;
  if (is_before(input.values, output.values + values_in(shape)) &&
      is_before(output.values, input.values + values_in(input.shape)))
    throw JobError("the result overlaps the input. Give it memory of its own");
}

SlabView slab_of(const ConstTensor& tensor) {
  const Sizes& shape = tensor.shape;
  return {const_cast<float*>(tensor.values),
          {shape.back(), shape[shape.size() - 2], values_in({shape.begin(), shape.end() - 2})}};
}

}  // namespace tomobatch
