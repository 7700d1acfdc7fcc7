#include "cuda/runtime/allocators.hpp"

#include <cstdint>

#include "cuda/runtime/calls.hpp"

// All but `allocate` run in destructors. A failure there is sticky, and the next checked call reports it.
namespace tomobatch::gpu {
namespace {

bool had_room(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // or the next launch would be blamed for it
    return false;
  }
  check(status, "allocate memory");
  return true;
}

class PlainAllocator final : public Allocator {
 public:
  explicit PlainAllocator(bool has_stream_per_thread) : has_stream_per_thread_(has_stream_per_thread) {}

  void* allocate(std::size_t bytes) override {
    void* block = nullptr;
    return had_room(cudaMalloc(&block, bytes)) ? block : nullptr;
  }
  void free(void* block, std::size_t /*bytes*/) noexcept override { cudaFree(block); }
  void settle() noexcept override {
    if (has_stream_per_thread_) cudaStreamSynchronize(cudaStreamPerThread);
  }

 private:
  bool has_stream_per_thread_;  // a single stream keeps the uses of a block in order by itself
};

class StreamAllocator final : public Allocator {
 public:
  StreamAllocator(int index, cudaStream_t stream) : stream_(stream), last_call_(make_event(cudaEventDisableTiming)) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, index};
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "make a pool of memory");
    pool_.reset(pool);
    // Or each wait would unmap what the next call needs again.
    std::uint64_t kept_bytes = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "make a pool of memory");
  }

  void* allocate(std::size_t bytes) override {
    void* block = nullptr;
    return had_room(cudaMallocFromPoolAsync(&block, bytes, pool_.get(), stream_)) ? block : nullptr;
  }
  void free(void* block, std::size_t /*bytes*/) noexcept override {
    is_closed_ ? cudaFree(block) : cudaFreeAsync(block, stream_);  // for a pool's block, neither waits
  }
  void end_call() noexcept override { has_calls_ = cudaEventRecord(last_call_.get(), stream_) == cudaSuccess; }
  void close() noexcept override {
    has_calls_ ? cudaEventSynchronize(last_call_.get()) : cudaStreamSynchronize(stream_);
    is_closed_ = true;
  }

 private:
  struct DestroyPool {
    void operator()(cudaMemPool_t pool) const noexcept {
      cudaMemPoolTrimTo(pool, 0);
      cudaMemPoolDestroy(pool);
    }
  };

  cudaStream_t stream_;
  Event last_call_;
  std::unique_ptr<std::remove_pointer_t<cudaMemPool_t>, DestroyPool> pool_;
  bool has_calls_ = false;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<Allocator> make_allocator(int index, const Context& context) {
  check(cudaSetDevice(index), "start");
  int has_pools = 0;
  check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, index), "describe itself");
  if (!context.stream || has_pools == 0) return std::make_unique<PlainAllocator>(!context.stream);
  return std::make_unique<StreamAllocator>(index, static_cast<cudaStream_t>(*context.stream));
}

}  // namespace tomobatch::gpu
