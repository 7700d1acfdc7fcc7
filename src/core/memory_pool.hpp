#pragma once

#include <cstddef>
#include <deque>
#include <limits>
#include <memory>
#include <mutex>

namespace tomobatch {

/// Where a pool gets its memory.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Returns null when there is no room.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void free(void* block, std::size_t bytes) noexcept = 0;
  /// Waits until the calling thread's queued work is done, so that another thread may reuse its blocks.
  virtual void settle() noexcept {}
  /// Notes how far the work on a caller's stream has come, since that stream may be gone when the pool closes.
  virtual void end_call() noexcept {}
  /// Comes before the pool frees its last blocks.
  virtual void close() noexcept {}
};

/// Counts memory and keeps released blocks for the next slab, which wants the same sizes again.
class MemoryPool {
 public:
  struct Release {
    MemoryPool* pool;
    std::size_t bytes;
    void operator()(void* block) const noexcept { pool->release(block, bytes); }
  };

  explicit MemoryPool(std::unique_ptr<Allocator> allocator) : allocator_(std::move(allocator)) {}
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  /// Uninitialized memory. On a GPU the host must not read through the pointer.
  template <class T>
  std::unique_ptr<T, Release> allocate(std::size_t count) {
    return {static_cast<T*>(acquire(count * sizeof(T))), Release{this, count * sizeof(T)}};
  }

  void end_call() noexcept { allocator_->end_call(); }
  /// Spare blocks are freed before the total passes `bytes`.
  void set_limit(std::size_t bytes);
  /// The most that was ever held, spare blocks included.
  std::size_t peak_held() const;
  std::size_t peak_in_use() const;

 private:
  struct Block {
    void* address;
    std::size_t bytes;
  };

  void* acquire(std::size_t bytes);
  void release(void* block, std::size_t bytes) noexcept;
  void shrink_to(std::size_t bytes);

  std::unique_ptr<Allocator> allocator_;
  mutable std::mutex mutex_;
  std::deque<Block> spare_;  // oldest first
  std::size_t limit_ = std::numeric_limits<std::size_t>::max();
  std::size_t in_use_ = 0;
  std::size_t held_ = 0;
  std::size_t peak_in_use_ = 0;
  std::size_t peak_held_ = 0;
};

/// An array in a back end's memory.
template <class T>
using Buffer = std::unique_ptr<T, MemoryPool::Release>;

template <class To, class From>
Buffer<To> buffer_cast(Buffer<From> buffer) {
  return {reinterpret_cast<To*>(buffer.release()), buffer.get_deleter()};
}

}  // namespace tomobatch
