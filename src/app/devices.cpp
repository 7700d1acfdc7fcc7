#include "app/devices.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "cpu/cpu_device.hpp"
#include "cpu/planar_projector.hpp"
#include "cuda/gpu_device.hpp"
#include "cuda/planar/stacking.hpp"
#include "files/interrupt.hpp"
#include "mpi/host.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

Budget capped(const Job& job, const std::string& key, Budget available) {
  const std::optional<std::size_t> cap = job.memory_cap(key);
  return cap && *cap <= available.bytes ? Budget{*cap, "resources." + key} : std::move(available);
}

}  // namespace

RankFacts inspect_rank(int node, const std::string& wanted) {
  RankFacts facts = inspect_host(node);
  if (wanted == "cpu") return facts;
  gpu::Census census = gpu::take_census();
  facts.gpus = std::move(census.uuids);
  facts.why_no_gpu = std::move(census.why_none);
  return facts;
}

DeviceKind choose_device(const std::string& wanted, std::span<const RankFacts> ranks) {
  const auto without = std::ranges::find_if(ranks, [](const RankFacts& rank) { return rank.gpus.empty(); });
  if (without == ranks.end()) return DeviceKind::gpu;
  if (wanted != "gpu") return DeviceKind::cpu;
  throw ResourceError(
      fmt::format("a GPU was asked for, but {} has none to use: {}. Ask the scheduler for one, or use --device cpu",
                  without->host, without->why_no_gpu));
}

std::unique_ptr<Device> open_device(const Seat& seat) {
  Context context{seat.threads, &stop_flag()};
  return seat.gpu ? gpu::open_device(*seat.gpu, std::move(context)) : cpu::open_device(std::move(context));
}

DeviceModel model_of(DeviceKind kind, int threads) {
  // The rates are round figures for an H100 and for a recent x86 core; docs/performance.md has measured ones.
  if (kind == DeviceKind::gpu) return {kind, gpu::projector_bytes, 512 * kMebibyte, 12e12, 1e12, 1e9};
  return {kind, cpu::projector_bytes, 64 * kMebibyte, 8e9 * threads, 0.6e9 * threads, 0.5e9};
}

Budget budget_of(const Job& job, DeviceKind kind, const Seat& seat) {
  Budget host = capped(job, "host_memory",
                       {seat.host_memory, "this rank's share of the memory that the node, the cgroup or Slurm allows"});
  if (kind == DeviceKind::cpu) return host;
  if (host.bytes < gpu::kTransferBytes) {
    throw ResourceError(fmt::format("transfers to a GPU need {} of host memory, but {} allows {}. Allow more",
                                    format_bytes(gpu::kTransferBytes), host.origin, format_bytes(host.bytes)));
  }
  Budget budget{job.memory_cap("gpu_memory").value_or(16384 * kMebibyte), "the GPU's assumed memory"};
  if (seat.gpu) {
    // The rest is for the kernels' code and for the rounding of allocations.
    const std::size_t share = gpu::free_bytes(*seat.gpu) / seat.gpu_sharers;
    budget =
        capped(job, "gpu_memory", {share - std::min(share / 2, share / 20 + 512 * kMebibyte), "the GPU's free memory"});
  }
  budget.host_bytes = host.bytes - gpu::kTransferBytes;
  return budget;
}

}  // namespace tomobatch
