#include "algorithms/equalization.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tomobatch {

void equalize(Device& device, SlabView slab, std::span<const Binning> binnings, std::span<const std::uint64_t> counts) {
  const std::size_t bins = binnings[0].bins;
  std::vector<float> levels;
  for (std::size_t map = 0; map < binnings.size(); ++map) {
    const auto histogram = counts.subspan(map * bins, bins);
    const auto total = static_cast<double>(std::max<std::uint64_t>(1, std::reduce(histogram.begin(), histogram.end())));
    levels.push_back(static_cast<float>(static_cast<double>(histogram[0]) / total));
    std::uint64_t below = 0;
    for (const std::uint64_t count : histogram) {
      below += count;
      levels.push_back(static_cast<float>(static_cast<double>(below) / total));
    }
    levels.push_back(levels.back());
  }
  const Buffer<Binning> uploaded_binnings = device.upload(binnings);
  const Buffer<float> uploaded_levels = device.upload<float>(levels);
  device.apply(slab, ops::MapLevels{uploaded_binnings.get(), uploaded_levels.get(), binnings.size() > 1 ? 1 : 0});
}

void equalize_slices(Device& device, SlabView slab, Field mask, int bins) {
  std::vector<Binning> binnings;
  for (const Summary& slice : device.summarize(slab, mask))
    binnings.push_back(Binning::over(slice.min, slice.max, bins));
  equalize(device, slab, binnings, device.histogram(slab, mask, binnings));
}

}  // namespace tomobatch
