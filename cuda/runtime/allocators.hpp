#pragma once

#include "core/context.hpp"

namespace tomobatch::gpu {

/// Of the memory of the GPU `index`, which it makes the thread's current one. On a caller's stream it works in that
/// stream's order, since a plain cudaFree would wait for the work of all others.
std::unique_ptr<Allocator> make_allocator(int index, const Context& context);

}  // namespace tomobatch::gpu
