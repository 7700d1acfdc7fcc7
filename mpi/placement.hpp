#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Which GPU, cores and memory each rank takes. These are pure functions of facts that the ranks gather.
namespace tomobatch {

/// What one rank finds where it runs.
struct RankFacts {
  std::string host;
  int node = 0;                   // the lowest rank on the same node
  std::vector<std::string> gpus;  // the UUIDs of those that it can see, in CUDA's order
  std::string why_no_gpu;
  std::vector<int> cores;  // that it may run on
  int node_cores = 1;
  std::size_t node_memory = 0;  // that the node and the cgroup leave for all its ranks

  template <class Archive>
  void serialize(Archive& archive) {
    archive(host, node, gpus, why_no_gpu, cores, node_cores, node_memory);
  }
};

struct Seat {
  std::optional<int> gpu;  // CUDA's index
  int gpu_sharers = 1;     // ranks on that card, this one included
  int threads = 1;
  std::size_t host_memory = 0;
};

/// Each rank takes the GPU at its node-local rank, modulo those that it sees. That serves `--gres` and mpirun, where
/// all ranks see all cards, and `--gpus-per-task`, where each sees its own as number 0. Ranks that may run on the same
/// cores share them out.
std::vector<Seat> assign_seats(std::span<const RankFacts> ranks, bool use_gpus);

/// Names ranks that share a card, and those that a launcher has pinned to one core while others stand idle.
std::vector<std::string> seating_warnings(std::span<const RankFacts> ranks, std::span<const Seat> seats);

}  // namespace tomobatch
