#include "stages/common/piece.hpp"

#include <algorithm>

namespace tomobatch {

void Tally::merge(const Tally& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  const Range theirs{other.first_count, std::ssize(other.counts)};
  const Range both = hull({first_count, std::ssize(counts)}, theirs);
  if (!counts.empty()) counts.insert(counts.begin(), first_count - both.first, 0);
  counts.resize(both.count);
  first_count = both.first;
  for (Index i = 0; i < theirs.count; ++i) counts[theirs.first - both.first + i] += other.counts[i];
  parts.insert(other.parts.begin(), other.parts.end());
}

Tally Tally::window(Range wanted) const {
  Tally part{low, high, std::vector<std::uint64_t>(wanted.count), parts, wanted.first};
  const Range known = overlap(wanted, {first_count, std::ssize(counts)});
  for (Index i = known.first; i < known.end(); ++i) part.counts[i - wanted.first] = counts[i - first_count];
  return part;
}

std::vector<double> Tally::sum_of_parts(Index first_key) const {
  std::vector<double> sums;
  for (auto part = parts.lower_bound(first_key); part != parts.end(); ++part) {
    sums.resize(std::max(sums.size(), part->second.size()));
    std::transform(part->second.begin(), part->second.end(), sums.begin(), sums.begin(), std::plus());
  }
  return sums;
}

}  // namespace tomobatch
