#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "backend/device.hpp"
#include "cuda/runtime/calls.hpp"

namespace tomobatch::gpu {

/// Moves data through small pinned buffers, so that the host works on one while another is on the bus. Any number of
/// threads may do so at once.
class PinnedChannel {
 public:
  void stream_in(cudaStream_t stream, void* to, std::size_t bytes, const Device::Producer& produce);
  void stream_out(cudaStream_t stream, const void* from, std::size_t bytes, const Device::Consumer& consume);

 private:
  struct FreePinned {
    void operator()(std::byte* bytes) const noexcept { cudaFreeHost(bytes); }
  };
  struct Slot {
    std::unique_ptr<std::byte, FreePinned> bytes;
    Event copied;
  };
  struct GiveBack {
    PinnedChannel* channel;
    void operator()(Slot* slot) const noexcept;
  };
  using Lease = std::unique_ptr<Slot, GiveBack>;

  /// A buffer whose last copy is over. A thread that holds one must not wait for another, and gets none if all are out.
  Lease take(bool waits);

  std::mutex mutex_;
  std::condition_variable given_back_;
  std::deque<Slot> slots_;
  std::deque<Slot*> idle_;  // the longest idle first
};

}  // namespace tomobatch::gpu
