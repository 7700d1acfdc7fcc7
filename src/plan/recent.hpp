#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

namespace tomobatch {

/// The last few of something that is costly to make, since each slab plans its item anew. Any thread may use it.
template <class T>
class Recent {
 public:
  template <class Make>
  std::shared_ptr<const T> get(const std::string& key, Make make) {
    constexpr std::size_t kMostKept = 16;
    std::unique_lock lock(mutex_);
    if (const auto known = std::ranges::find(kept_, key, &Kept::first); known != kept_.end()) return known->second;
    lock.unlock();
    std::shared_ptr<const T> made = make();
    lock.lock();
    kept_.emplace_front(key, made);
    if (kept_.size() > kMostKept) kept_.pop_back();
    return made;
  }

 private:
  using Kept = std::pair<std::string, std::shared_ptr<const T>>;

  std::mutex mutex_;
  std::deque<Kept> kept_;
};

}  // namespace tomobatch
