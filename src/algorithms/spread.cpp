#include "algorithms/spread.hpp"

#include "algorithms/exact_sum.hpp"
#include "backend/slabs.hpp"

namespace tomobatch {
namespace {

enum Power { kCount, kValues, kSquares, kPowers };

/// Then the squares would leave the variance too few digits.
bool is_far_from_zero(const Summary& slice) {
  constexpr double kNarrow = 1e-2;
  return static_cast<double>(slice.max) - slice.min < kNarrow * slice.magnitude();
}

}  // namespace

std::pair<Counts, Summary> Spread::sum_up(Device& device, const SlabView& slab, Field mask) {
  Counts sums(kPowers * exact_sum::kDigits);
  Summary all;
  Index slice = 0;
  for (Summary own : device.summarize(slab, mask)) {
    all.merge(own);
    const float origin = own.count > 0 && is_far_from_zero(own) ? own.min : 0;
    if (origin != 0) {
      const Slab shifted = copy_of(device, slab.slices({slice, 1}));
      device.apply(shifted, ops::Rescale{1, -origin});
      own = summarize_all(device, shifted, mask.from_slice(slice));
    }
    const auto count = static_cast<long double>(own.count);
    exact_sum::add(exact_sum::nth(sums, kCount), count);
    exact_sum::add(exact_sum::nth(sums, kValues), own.sum + count * origin);
    exact_sum::add(exact_sum::nth(sums, kSquares), own.squares + origin * (2.0L * own.sum + count * origin));
    ++slice;
  }
  return {std::move(sums), all};
}

Spread Spread::of(std::span<const std::uint64_t> sums) {
  const long double count = exact_sum::total(exact_sum::nth(sums, kCount));
  if (count == 0) return {};
  const long double mean = exact_sum::total(exact_sum::nth(sums, kValues)) / count;
  const long double variance = exact_sum::total(exact_sum::nth(sums, kSquares)) / count - mean * mean;
  return {static_cast<double>(mean), static_cast<double>(std::sqrt(std::max(variance, 0.0L)))};
}

}  // namespace tomobatch
