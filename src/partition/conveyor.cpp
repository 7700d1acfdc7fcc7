#include "partition/conveyor.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

namespace tomobatch {
namespace {

bool is_staged(const Use& use) { return use.part != nullptr && use.part->room.on_device() == nullptr; }
Extent extent_of(const Use& use) { return use.part->region.extent.with_slices(use.slices.count); }

/// What an action needs done around its work.
struct Booking {
  std::vector<Staged> views;
  std::vector<std::vector<Range>> loads;  // for each use
  std::vector<SlabView> zeros;
  Index after = -1;  // the action that must be over before this one is loaded or sent
};

/// Lays the actions out in the ring, one behind the other, and finds what each must wait for.
class Booker {
 public:
  Booker(float* ring, Index ring_size) : ring_(ring), ring_size_(ring_size) {}

  Booking book(const Action& action) {
    Booking booking;
    float* next = action.receiver ? nullptr : reserve(action, booking);
    const auto stage = [&](Extent extent) { return SlabView{std::exchange(next, next + extent.voxels()), extent}; };
    for (const Use& use : action.uses) {
      std::vector<Range>& loads = booking.loads.emplace_back();
      Staged& view = booking.views.emplace_back(Staged{{}, use.field});
      if (use.part == nullptr) continue;
      if (is_staged(use) || action.receiver) booking.after = std::max(booking.after, last_writer(use));
      if (action.receiver) continue;
      static_cast<SlabView&>(view) =
          is_staged(use) ? stage(extent_of(use))
                         : SlabView{use.part->room.on_device() + use.part->start_of(use.slices.first), extent_of(use)};
      view.first_slice = use.slices.first;
      view.lines = use.part->region.lines;
      if (use.access != Access::overwrite) {
        if (is_staged(use)) loads = use.part->runs(use.slices, true);
        for (const Range run : use.part->runs(use.slices, false))
          booking.zeros.push_back(view.slices(run.within(use.slices)));
      }
      if (use.access != Access::read) note_writer(use);
    }
    if (action.sender) booking.views.push_back(Staged{stage(extent_of(action.uses[0])), {}});
    ++count_;
    return booking;
  }

 private:
  struct Reservation {
    Range floats;
    Index action;
  };

  float* reserve(const Action& action, Booking& booking) {
    Index size = action.sender ? extent_of(action.uses[0]).voxels() : 0;
    for (const Use& use : action.uses) size += is_staged(use) ? extent_of(use).voxels() : 0;
    if (size == 0) return nullptr;
    if (size > ring_size_) throw std::logic_error("an action does not fit the conveyor's ring");
    const Index end = reserved_.empty() ? 0 : reserved_.back().floats.end();
    const Range floats{end + size <= ring_size_ ? end : 0, size};
    const auto in_the_way = [&](const Reservation& other) { return overlap(other.floats, floats).count > 0; };
    const auto newest = std::find_if(reserved_.rbegin(), reserved_.rend(), in_the_way);
    if (newest != reserved_.rend()) freed_by_ = newest->action;
    reserved_.erase(reserved_.begin(), newest.base());
    reserved_.push_back({floats, count_});
    booking.after = freed_by_;
    return ring_ + floats.first;
  }

  std::span<Index> writers_of(const Use& use) {
    const Region& region = use.part->region;
    std::vector<Index>& all = writers_.try_emplace(use.part, region.extent.slices, -1).first->second;
    return std::span(all).subspan(use.slices.first - region.first_slice, use.slices.count);
  }
  Index last_writer(const Use& use) { return std::ranges::max(writers_of(use)); }
  void note_writer(const Use& use) {
    std::ranges::fill(writers_of(use), count_);
    use.part->mark_written(use.slices);
  }

  float* ring_;
  Index ring_size_;
  Index count_ = 0;
  Index freed_by_ = -1;
  std::deque<Reservation> reserved_;
  std::map<const Part*, std::vector<Index>> writers_;  // of each slice
};

/// One call of Conveyor::run.
class Belt {
 public:
  Belt(Device& device, Team& team, const std::vector<Action>& actions, std::vector<Booking> bookings)
      : device_(device), team_(team), actions_(actions), bookings_(std::move(bookings)), count_(std::ssize(actions)) {}

  void run_alone() {
    for (Index action = 0; action < count_; ++action) work(action);
  }

  void run_overlapped() {
    device_.synchronize();  // the other threads read what this one has written
    {
      std::vector<std::jthread> helpers;
      guard([&] {
        for (const auto role : {&Belt::load_all, &Belt::store_all, &Belt::send_all}) {
          helpers.emplace_back([this, role] {
            guard([&] {
              device_.attach_thread();
              (this->*role)();
            });
          });
        }
        work_on_all();
      });
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  /// The first exception ends all threads, also those that wait for another rank.
  template <class Role>
  void guard(Role role) {
    try {
      role();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
      device_.stop().abort();
      changed_.notify_all();
    }
  }

  void wait_until_past(const Index& done, Index action) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return done > action || error_; });
    if (error_) throw Stopped();
  }

  void advance(Index& done) {
    const std::scoped_lock lock(mutex_);
    ++done;
    changed_.notify_all();
  }

  void work(Index action) {
    device_.stop().check();
    for (const SlabView& zeros : bookings_[action].zeros) device_.apply(zeros, ops::Assign{Field::uniform(0)});
    if (actions_[action].work) actions_[action].work(bookings_[action].views);
  }

  void work_on_all() {
    for (Index action = 0; action < count_; ++action, advance(worked_)) {
      wait_until_past(loaded_, action);
      work(action);
      device_.synchronize();
    }
  }

  void load_all() {
    for (Index action = 0; action < count_; ++action, advance(loaded_)) {
      const Action& own = actions_[action];
      const Booking& booking = bookings_[action];
      if (own.receiver) continue;
      wait_until_past(stored_, booking.after);
      for (std::size_t i = 0; i < own.uses.size(); ++i) {
        const Use& use = own.uses[i];
        for (const Range run : booking.loads[i]) {
          const SlabView to = booking.views[i].slices(run.within(use.slices));
          use.part->room.to_device(use.part->start_of(run.first), to.extent.voxels(), to.values);
        }
      }
      if (own.sender) {
        device_.stream_in(
            booking.views.back().values, booking.views.back().extent.bytes(),
            [&](std::size_t /*offset*/, std::span<std::byte> chunk) { team_.receive(*own.sender, chunk); });
      }
      device_.synchronize();
    }
  }

  void store_all() {
    for (Index action = 0; action < count_; ++action, advance(stored_)) {
      wait_until_past(worked_, action);
      for (std::size_t i = 0; i < actions_[action].uses.size(); ++i) {
        const Use& use = actions_[action].uses[i];
        if (!is_staged(use) || use.access == Access::read) continue;
        use.part->room.from_device(use.part->start_of(use.slices.first), extent_of(use).voxels(),
                                   bookings_[action].views[i].values);
      }
    }
  }

  /// No other thread waits for this one, so ranks that send to each other cannot lock up.
  void send_all() {
    for (Index action = 0; action < count_; ++action) {
      if (!actions_[action].receiver) continue;
      wait_until_past(stored_, bookings_[action].after);
      const Use& use = actions_[action].uses[0];
      team_.send(
          *actions_[action].receiver, extent_of(use).bytes(), [&](std::size_t offset, std::span<std::byte> packet) {
            use.part->read(use.part->start_of(use.slices.first) + static_cast<Index>(offset / sizeof(float)), packet);
          });
    }
  }

  Device& device_;
  Team& team_;
  const std::vector<Action>& actions_;
  std::vector<Booking> bookings_;
  Index count_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Index loaded_ = 0;
  Index worked_ = 0;
  Index stored_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void Conveyor::run(const std::vector<Action>& actions) const {
  const bool copies = std::ranges::any_of(actions, [](const Action& action) {
    return action.sender || action.receiver || std::ranges::any_of(action.uses, is_staged);
  });
  const Index ring_size = copies ? static_cast<Index>(ring_bytes_ / sizeof(float)) : 0;
  const Buffer<float> ring = device_.memory().allocate<float>(ring_size);
  Booker booker(ring.get(), ring_size);
  std::vector<Booking> bookings;
  bookings.reserve(actions.size());
  for (const Action& action : actions) bookings.push_back(booker.book(action));
  Belt belt(device_, team_, actions, std::move(bookings));
  copies ? belt.run_overlapped() : belt.run_alone();
}

std::vector<Range> Conveyor::portions(Extent extent, Range slices, int uses) const {
  constexpr std::size_t kUnderWay = 3;
  if (slices.count == 0) return {};
  if (ring_bytes_ == 0) return {slices};
  const std::size_t slice_bytes = kUnderWay * uses * extent.with_slices(1).bytes();
  return cut(slices, std::max<Index>(1, static_cast<Index>(ring_bytes_ / slice_bytes)));
}

}  // namespace tomobatch
