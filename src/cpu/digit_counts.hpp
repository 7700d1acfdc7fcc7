#pragma once

#include "backend/slab.hpp"
#include "backend/statistics.hpp"
#include "core/thread_pool.hpp"

namespace tomobatch::cpu {

std::vector<std::uint64_t> count_digits(SlabView slab, Field mask, const Digits& digits, ThreadPool& threads);

}  // namespace tomobatch::cpu
