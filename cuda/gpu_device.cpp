#include "cuda/gpu_device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "core/text.hpp"
#include "cuda/cone/cone_projector.hpp"
#include "cuda/planar/one_slice/one_slice_projector.hpp"
#include "cuda/planar/planar_projector.hpp"
#include "cuda/runtime/allocators.hpp"
#include "cuda/runtime/device_access.hpp"
#include "cuda/runtime/pinned_allocator.hpp"
#include "cuda/runtime/pinned_channel.hpp"
#include "cuda/voxel/voxel_kernels.hpp"

namespace tomobatch::gpu {
namespace {

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe itself");
  return properties;
}

/// With TOMOBATCH_SHARED_KB, any card acts as an A100 would with that much shared memory.
Card card_of(const cudaDeviceProp& properties) {
  const int compiled = compiled_architecture();
  if (compiled == 0) {
    throw ResourceError(
        fmt::format("this build has no kernels that the {0} and its driver can run. Build with "
                    "-DCMAKE_CUDA_ARCHITECTURES={1}{2}, or use --device cpu",
                    properties.name, properties.major, properties.minor));
  }
  // Code for an older card runs on a newer one too, but its kernels for tensor cores are empty.
  if (compiled < 80) return {};
  const std::size_t own = properties.sharedMemPerBlockOptin;
  const char* cap = std::getenv("TOMOBATCH_SHARED_KB");
  const std::optional<double> kilobytes = cap != nullptr ? parse_number(cap) : std::nullopt;
  if (!kilobytes) return {own, properties.major == 9 && properties.minor == 0};
  return {static_cast<std::size_t>(std::clamp(*kilobytes * 1024, 0.0, static_cast<double>(own))), false};
}

class GpuDevice final : public Device {
 public:
  GpuDevice(int index, Context& context)
      : Device(context, make_allocator(index, context)),
        index_(index),
        properties_(properties_of(index)),
        card_(card_of(properties_)) {}

  DeviceKind kind() const override { return DeviceKind::gpu; }
  std::string name() const override { return fmt::format("gpu ({})", properties_.name); }
  void attach_thread() override { check(cudaSetDevice(index_), "start"); }
  void synchronize() override { check(cudaStreamSynchronize(stream_of(*this)), "finish its work"); }

  void stream_in(void* to, std::size_t bytes, const Producer& produce) override {
    channel_.stream_in(stream_of(*this), to, bytes, produce);
  }
  void stream_out(const void* from, std::size_t bytes, const Consumer& consume) override {
    channel_.stream_out(stream_of(*this), from, bytes, consume);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    // A copy to pageable memory that waits for a kernel would hold up the other threads' calls meanwhile.
    synchronize();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(*this)), "copy");
    synchronize();
  }

  Index apply(SlabView slab, const ops::Any& op) override {
    if (!std::visit([]<class Op>(const Op&) { return ops::Counting<Op>; }, op)) {
      launch_apply(stream_of(*this), slab, op, nullptr);
      return 0;
    }
    const Buffer<Counter> flagged = make_counters(1);
    launch_apply(stream_of(*this), slab, op, flagged.get());
    return static_cast<Index>(download(flagged.get(), 1)[0]);
  }

  std::vector<Summary> summarize(SlabView slab, Field mask) override {
    const Index slices = slab.extent.slices;
    const Buffer<Summary> summaries = memory().allocate<Summary>(slices * (1 + summary_parts(slab.extent)));
    launch_summarize(stream_of(*this), slab, mask, summaries.get() + slices, summaries.get());
    return download(summaries.get(), slices);
  }

  std::vector<std::uint64_t> histogram(SlabView slab, Field mask, std::span<const Binning> binnings) override {
    std::vector<std::uint64_t> result(binnings.size() * binnings[0].bins);
    const Buffer<Binning> uploaded = upload(binnings);
    const Buffer<Counter> counts = make_counters(result.size());
    launch_histogram(stream_of(*this), slab, mask, uploaded.get(), binnings.size() > 1, binnings[0].bins, counts.get());
    copy(result.data(), counts.get(), result.size() * sizeof(Counter));
    return result;
  }

  std::vector<std::uint64_t> count_digits(SlabView slab, Field mask, const Digits& digits) override {
    std::vector<std::uint64_t> result(digits.bins());
    const Buffer<Counter> counts = make_counters(result.size());
    launch_count_digits(stream_of(*this), slab, mask, digits, counts.get());
    copy(result.data(), counts.get(), result.size() * sizeof(Counter));
    return result;
  }

  void count_tiles(SlabView slab, Field mask, const Tiling& tiling, std::uint64_t* counts) override {
    launch_count_tiles(stream_of(*this), slab, mask, tiling, reinterpret_cast<Counter*>(counts));
  }

  void convolve(const Convolution& convolution) override { launch_convolve(stream_of(*this), convolution); }
  void transform(const LineTransform& lines) override { launch_transform(stream_of(*this), lines); }

  std::unique_ptr<Projector> make_projector(const ProjectorSetup& setup) override {
    if (setup.scan.beam == Beam::cone) return make_cone_projector(*this, setup, card_.shared_bytes);
    if (setup.is_one_slice) return make_one_slice_projector(*this, setup);
    return make_planar_projector(*this, setup, card_);
  }

  std::unique_ptr<PatchProjector> make_patch_projector(const ProjectorSetup& setup) override {
    return make_cone_patch_projector(*this, setup, card_.shared_bytes);
  }

  MemoryPool& host_memory() override { return host_memory_; }

 private:
  Buffer<Counter> make_counters(std::size_t count) {
    Buffer<Counter> counters = memory().allocate<Counter>(count);
    check(cudaMemsetAsync(counters.get(), 0, count * sizeof(Counter), stream_of(*this)), "clear counters");
    return counters;
  }

  int index_;
  cudaDeviceProp properties_;
  Card card_;
  MemoryPool host_memory_{std::make_unique<PinnedAllocator>(threads())};
  PinnedChannel channel_;
};

}  // namespace

Census take_census() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    const bool old = status == cudaErrorInsufficientDriver;
    return {{}, old ? "the NVIDIA driver is missing or older than this build's CUDA" : cudaGetErrorString(status)};
  }
  Census census;
  for (int index = 0; index < count; ++index) {
    std::string& uuid = census.uuids.emplace_back();
    for (const char byte : properties_of(index).uuid.bytes)
      uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return census;
}

std::size_t free_bytes(int index) {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaSetDevice(index), "start");
  check(cudaMemGetInfo(&free, &total), "report its memory");
  return free;
}

std::unique_ptr<Device> open_device(int index, Context context) { return std::make_unique<GpuDevice>(index, context); }

}  // namespace tomobatch::gpu
