#include "algorithms/equalization.hpp"

#include <algorithm>
#include <numeric>

namespace tomobatch {
namespace {

std::uint64_t total_of(std::span<const std::uint64_t> counts) { return std::reduce(counts.begin(), counts.end()); }

}  // namespace

std::vector<float> equalizing_levels(std::span<const std::uint64_t> counts) {
  const auto total = static_cast<double>(std::max<std::uint64_t>(1, total_of(counts)));
  std::vector<float> levels;
  std::uint64_t below = 0;
  for (const std::uint64_t count : counts)
    levels.push_back(static_cast<float>(static_cast<double>(below += count) / total));
  return levels;
}

std::vector<float> matching_levels(std::span<const std::uint64_t> counts, const Binning& reference_binning,
                                   std::span<const std::uint64_t> reference) {
  const double scale = static_cast<double>(total_of(reference)) / std::max(1.0, static_cast<double>(total_of(counts)));
  std::vector<float> levels;
  double below = 0;
  double passed = 0;  // of the reference, before `bin`
  std::size_t bin = 0;
  for (const std::uint64_t count : counts) {
    const double wanted = (below + 0.5 * static_cast<double>(count)) * scale;
    below += static_cast<double>(count);
    for (; bin + 1 < reference.size() && (reference[bin] == 0 || passed + static_cast<double>(reference[bin]) < wanted);
         ++bin)
      passed += static_cast<double>(reference[bin]);
    const double within = std::min(1.0, (wanted - passed) / std::max(1.0, static_cast<double>(reference[bin])));
    levels.push_back(static_cast<float>(reference_binning.edge(static_cast<double>(bin) + within)));
  }
  return levels;
}

std::vector<float> classic_levels(std::span<const std::uint64_t> counts) {
  const std::uint64_t lit = total_of(counts.subspan(1));
  std::vector<float> levels{0};
  std::uint64_t below = 0;
  for (const std::uint64_t count : counts.subspan(1)) {
    below += count;
    const std::uint64_t level = lit == 0 ? levels.size() : 255 * below / lit;
    levels.push_back(static_cast<float>(level));
  }
  return levels;
}

void map_levels(Device& device, SlabView slab, std::span<const Binning> binnings, std::span<const float> levels) {
  std::vector<float> with_ends;
  for (auto first = levels.begin(); first != levels.end(); first += binnings[0].bins) {
    with_ends.push_back(*first);
    with_ends.insert(with_ends.end(), first, first + binnings[0].bins);
    with_ends.push_back(with_ends.back());
  }
  const Buffer<Binning> uploaded_binnings = device.upload(binnings);
  const Buffer<float> uploaded_levels = device.upload<float>(with_ends);
  device.apply(slab, ops::MapLevels{uploaded_binnings.get(), uploaded_levels.get(), binnings.size() > 1 ? 1 : 0});
}

}  // namespace tomobatch
