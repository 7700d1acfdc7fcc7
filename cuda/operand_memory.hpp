#pragma once

#include "backend/device.hpp"
#include "cuda/runtime.hpp"

namespace tomobatch::gpu {

/// For operands with borders, which no kernel writes.
inline Buffer<float> zero_operand(Device& device, Index cells) {
  Buffer<float> buffer = device.memory().allocate<float>(cells);
  check(cudaMemsetAsync(buffer.get(), 0, cells * sizeof(float)), "clear an operand");
  return buffer;
}

}  // namespace tomobatch::gpu
