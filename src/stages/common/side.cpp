#include "stages/common/side.hpp"

#include "algorithms/regridding.hpp"

namespace tomobatch {

std::vector<Range> Side::ranges_for(Range own) const {
  std::vector ranges(steps.size() + 1,
                     extent().slices == 1 ? Range{0, 1} : Range{own.first * thickness, own.count * thickness});
  for (Index step = std::ssize(steps) - 1; step >= 0; --step) ranges[step] = steps[step].needs(ranges[step + 1]);
  return ranges;
}

std::pair<Index, std::size_t> Side::most_for(Index own) const {
  Index slices = extent().slices == 1 ? 1 : own * thickness;
  std::size_t bytes = 0;
  for (Index step = std::ssize(steps) - 1; step >= 0; --step) {
    bytes += sampling_bytes(steps[step], slices);
    slices = steps[step].most_needed(slices);
  }
  return {slices, bytes};
}

Slab Side::follow(Device& device, Slab stored, Range own) const {
  const std::vector<Range> ranges = ranges_for(own);
  for (std::size_t step = 0; step < steps.size(); ++step)
    stored = sample_slab(device, stored, steps[step], ranges[step + 1]);
  return stored;
}

Slab Side::read(Device& device, Index volume, Range own) const {
  if (steps.empty()) return read_slab(device, array, volume, slices_for(own));
  Slab all = device.make_slab(extent().with_slices(own.count));
  for (const Range slice : cut(own, 1)) {
    const Slab made = follow(device, read_slab(device, array, volume, slices_for(slice)), slice);
    device.apply(all.slices(slice.within(own)), ops::Assign{made.field()});
  }
  return all;
}

void Side::take(const GridChange& change, bool is_mask) {
  if (const Extent before = change.before.extent; extent() != before) {
    Sampling repeating = Sampling::of(extent(), all_of(before));
    repeating.axes[2] = {.from = 1, .count = before.slices, .centre = 0, .step = 0};
    steps.push_back(repeating);
  }
  if (const auto* sampling = std::get_if<Sampling>(&change.step)) {
    const Sampling own{sampling->axes, is_mask ? Sampler::nearest : sampling->sampler};
    if (!own.changes_nothing()) steps.push_back(own);
    return;
  }
  // A turn goes before all steps, where the reader does it without holding the whole volume.
  const Turn& turn = std::get<Turn>(change.step);
  array = turned(array, turn);
  for (Sampling& step : steps) step = step.turned(turn);
}

StoredArray turned(StoredArray array, const Turn& turn) {
  const Turn both = Turn{array.axes, array.reversed}.then(turn);
  array.axes = both.axes;
  array.reversed = both.reversed;
  return array;
}

}  // namespace tomobatch
