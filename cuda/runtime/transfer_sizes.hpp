#pragma once

#include <cstddef>

namespace tomobatch::gpu {

/// Host memory that a device pins for its transfers, in buffers of a chunk each.
constexpr std::size_t kTransferChunk = std::size_t{1} << 20;
constexpr std::size_t kTransferBytes = 32 * kTransferChunk;

}  // namespace tomobatch::gpu
