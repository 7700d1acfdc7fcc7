#pragma once

#include <cstddef>
#include <filesystem>

#include "mpi/placement.hpp"

namespace tomobatch {

/// The facts about this process's node, all but its GPUs.
RankFacts inspect_host(int node);

/// The least of the node's available memory and the limits of this process's cgroup and those above it.
/// `root` is where /proc and /sys are found.
std::size_t memory_allowance(const std::filesystem::path& root = "/");

}  // namespace tomobatch
