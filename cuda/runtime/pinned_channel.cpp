#include "cuda/runtime/pinned_channel.hpp"

#include <algorithm>
#include <utility>

#include "cuda/runtime/transfer_sizes.hpp"

namespace tomobatch::gpu {

void PinnedChannel::GiveBack::operator()(Slot* slot) const noexcept {
  const std::scoped_lock lock(channel->mutex_);
  channel->idle_.push_back(slot);
  channel->given_back_.notify_one();
}

PinnedChannel::Lease PinnedChannel::take(bool waits) {
  std::unique_lock lock(mutex_);
  if (slots_.size() < kTransferBytes / kTransferChunk) idle_.push_front(&slots_.emplace_back());
  if (idle_.empty() && !waits) return {};
  given_back_.wait(lock, [&] { return !idle_.empty(); });
  Slot* const idle = idle_.front();
  idle_.pop_front();
  lock.unlock();

  Lease slot(idle, {this});
  if (!slot->copied) {
    void* bytes = nullptr;
    check(cudaMallocHost(&bytes, kTransferChunk), "pin a transfer buffer");
    slot->bytes.reset(static_cast<std::byte*>(bytes));
    slot->copied = make_event(cudaEventDisableTiming);
  }
  check(cudaEventSynchronize(slot->copied.get()), "finish a transfer");
  return slot;
}

void PinnedChannel::stream_in(cudaStream_t stream, void* to, std::size_t bytes, const Device::Producer& produce) {
  // Also after a failure, or a copy could land in memory that another thread has taken over.
  const std::unique_ptr<CUstream_st*, void (*)(cudaStream_t*)> settle(
      &stream, [](cudaStream_t* own) { cudaStreamSynchronize(*own); });
  for (std::size_t offset = 0; offset < bytes; offset += kTransferChunk) {
    const Lease slot = take(true);
    const std::size_t size = std::min(kTransferChunk, bytes - offset);
    produce(offset, {slot->bytes.get(), size});
    check(
        cudaMemcpyAsync(static_cast<std::byte*>(to) + offset, slot->bytes.get(), size, cudaMemcpyHostToDevice, stream),
        "upload");
    check(cudaEventRecord(slot->copied.get(), stream), "record an upload");
  }
  check(cudaStreamSynchronize(stream), "finish an upload");
}

void PinnedChannel::stream_out(cudaStream_t stream, const void* from, std::size_t bytes,
                               const Device::Consumer& consume) {
  const auto size_at = [&](std::size_t offset) { return std::min(kTransferChunk, bytes - offset); };
  const auto request = [&](std::size_t offset, bool waits) {
    Lease slot = offset < bytes ? take(waits) : Lease();
    if (!slot) return slot;
    check(cudaMemcpyAsync(slot->bytes.get(), static_cast<const std::byte*>(from) + offset, size_at(offset),
                          cudaMemcpyDeviceToHost, stream),
          "download");
    check(cudaEventRecord(slot->copied.get(), stream), "record a download");
    return slot;
  };
  Lease next;
  for (std::size_t offset = 0; offset < bytes; offset += kTransferChunk) {
    const Lease slot = next ? std::exchange(next, {}) : request(offset, true);
    next = request(offset + kTransferChunk, false);
    check(cudaEventSynchronize(slot->copied.get()), "finish a transfer");
    consume(offset, {slot->bytes.get(), size_at(offset)});
  }
}

}  // namespace tomobatch::gpu
