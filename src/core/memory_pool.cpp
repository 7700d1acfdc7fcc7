#include "core/memory_pool.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {

MemoryPool::~MemoryPool() {
  allocator_->close();
  shrink_to(0);
}

void MemoryPool::set_limit(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
}

std::size_t MemoryPool::peak_held() const {
  const std::scoped_lock lock(mutex_);
  return peak_held_;
}

std::size_t MemoryPool::peak_in_use() const {
  const std::scoped_lock lock(mutex_);
  return peak_in_use_;
}

void* MemoryPool::acquire(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const std::scoped_lock lock(mutex_);
  void* address = nullptr;
  const auto match = std::find_if(spare_.rbegin(), spare_.rend(), [&](const Block& b) { return b.bytes == bytes; });
  if (match != spare_.rend()) {
    address = match->address;
    spare_.erase(std::next(match).base());
  } else {
    // Spare blocks of other sizes may add an eighth to what the work has needed, and no more.
    const std::size_t needed = std::max(peak_in_use_, in_use_ + bytes);
    const std::size_t allowed = std::min(limit_, needed + needed / 8);
    shrink_to(allowed - std::min(allowed, bytes));
    address = allocator_->allocate(bytes);
    if (address == nullptr) {
      shrink_to(0);
      address = allocator_->allocate(bytes);
    }
    if (address == nullptr) {
      throw ResourceError(
          "out of memory: " + format_bytes(bytes) + " more were needed with " + format_bytes(in_use_) +
          " in use. If a job shares the memory with another program, lower its resources.gpu_memory or host_memory");
    }
    held_ += bytes;
  }
  in_use_ += bytes;
  peak_in_use_ = std::max(peak_in_use_, in_use_);
  peak_held_ = std::max(peak_held_, held_);
  return address;
}

void MemoryPool::release(void* block, std::size_t bytes) noexcept {
  allocator_->settle();
  const std::scoped_lock lock(mutex_);
  in_use_ -= bytes;
  spare_.push_back({block, bytes});
}

void MemoryPool::shrink_to(std::size_t bytes) {
  while (held_ > bytes && !spare_.empty()) {
    allocator_->free(spare_.front().address, spare_.front().bytes);
    held_ -= spare_.front().bytes;
    spare_.pop_front();
  }
}

}  // namespace tomobatch
