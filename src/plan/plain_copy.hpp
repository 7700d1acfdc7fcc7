#pragma once

#include "plan/item_plan.hpp"

// An item in slabs reads from one plain copy what is compressed of its files, or has its slices along the fastest axis.
namespace tomobatch {

/// Zero if it needs none.
std::uint64_t plain_copy_bytes(const ItemPlan& plan);
/// It has its name only once all checksums have passed.
void make_plain_copy(const ItemPlan& plan, const fs::path& copy, ThreadPool& threads);
/// Where slabs find the plan's input, or the array of one of its stages' sides.
StoredArray for_slabs(const ItemPlan& plan, const StoredArray& array, const fs::path& copy);
/// The host memory that decoding takes.
std::size_t reader_bytes(const ItemPlan& plan);

}  // namespace tomobatch
