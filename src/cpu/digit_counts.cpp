#include "cpu/digit_counts.hpp"

#include <algorithm>
#include <array>

#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

constexpr int kRunLength = 512;  // values whose keys stay in the L1 cache
constexpr int kBlock = 16;
constexpr Index kMostAtOnce = 1 << 24;  // values of a task

/// Counts in 32 bits. Neighbours often share a bin, and increments of one counter wait for each other, so they go to
/// different copies of it.
class DigitCounter {
 public:
  explicit DigitCounter(const Digits& digits)
      : digits_(digits), copies_(digits.bins() <= 1 << 14 ? 4 : 1), counts_(digits.bins() * copies_ + kBlock) {}

  void add(const float* values, const float* mask, int count) {
    constexpr std::uint32_t kNoPrefix = ~0U;
    std::array<std::uint32_t, kRunLength> prefixes;
    std::array<int, kRunLength> groups;
    std::array<int, kRunLength> places;
    const Digits digits = digits_;
    int kept = 0;
    for (int i = 0; i < count; ++i) {
      const bool is_kept = static_cast<int>(is_finite(values[i])) & static_cast<int>(mask[i] != 0);
      prefixes[i] = is_kept ? digits.prefix_of(Digits::key_of(values[i])) : kNoPrefix;
      groups[i] = -1;
      kept |= static_cast<int>(is_kept);
    }
    if (kept == 0) return;
    for (int group = 0; group < digits.groups; ++group) {
      const std::uint32_t prefix = digits.prefixes[group];
      for (int i = 0; i < count; ++i) groups[i] = prefixes[i] == prefix ? group : groups[i];
    }
    const int copies = copies_;
    const int uncounted = digits.bins() * copies;
    for (int i = 0; i < count; ++i) {
      const int bin = groups[i] * digits.per_group() + digits.digit_of(Digits::key_of(values[i]));
      places[i] = groups[i] < 0 ? uncounted + i % kBlock : bin * copies + (i & (copies - 1));
    }
    std::fill(places.begin() + count, places.begin() + round_up(count, kBlock), uncounted);
    std::uint32_t* counts = counts_.data();
    for (int first = 0; first < count; first += kBlock) {
      int least = uncounted;
#pragma omp simd reduction(min : least)
      for (int i = 0; i < kBlock; ++i) least = std::min(least, places[first + i]);
      if (least == uncounted) continue;
#pragma GCC unroll 16
      for (int i = 0; i < kBlock; ++i) ++counts[places[first + i]];
    }
  }

  void add_to(std::vector<std::uint64_t>& totals) const {
    for (int bin = 0; bin < digits_.bins(); ++bin) {
      for (int copy = 0; copy < copies_; ++copy) totals[bin] += counts_[bin * copies_ + copy];
    }
  }

 private:
  Digits digits_;
  int copies_;
  std::vector<std::uint32_t> counts_;
};

}  // namespace

std::vector<std::uint64_t> count_digits(SlabView slab, Field mask, const Digits& digits, ThreadPool& threads) {
  const Index voxels = slab.extent.voxels();
  const Index cells = slab.extent.cells();
  // A task has to be worth clearing and adding up its counts.
  const Index each = std::clamp<Index>(ceil_div<Index>(voxels, threads.size()), 16 * digits.bins(), kMostAtOnce);
  const std::vector<float> uniform(kRunLength, mask.constant);
  std::vector<std::uint64_t> totals(digits.bins());
  std::mutex mutex;
  threads.for_each(ceil_div(voxels, each), [&](Index task) {
    DigitCounter counter(digits);
    const Index end = std::min(voxels, (task + 1) * each);
    vectorized([&](auto /*bytes*/) {
      for (Index first = task * each; first < end;) {
        const Index cell = first % cells;
        const auto count = static_cast<int>(std::min({end - first, cells - cell, Index{kRunLength}}));
        counter.add(slab.values + first,
                    mask.values != nullptr ? mask.from_slice(first / cells).values + cell : uniform.data(), count);
        first += count;
      }
    });
    const std::scoped_lock lock(mutex);
    counter.add_to(totals);
  });
  return totals;
}

}  // namespace tomobatch::cpu
