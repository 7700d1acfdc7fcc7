#include "files/line_reading.hpp"

#include <algorithm>
#include <numeric>

namespace tomobatch {

Slab read_lines(Device& device, const StoredArray& array, Index volume, std::span<const int> lines, Range slices) {
  const Extent all = array.extent();
  const std::unique_ptr<ByteSource> source = array.open();
  const auto read_run = [&](Range run) {
    const StoredArray box = array.box({{{0, all.columns}, run, {0, all.slices}}});
    return std::move(RawSlab(device, box, *source, volume, slices).decode(device).at(0));
  };
  if (std::ranges::adjacent_find(lines, [](int line, int next) { return next != line + 1; }) == lines.end())
    return read_run({lines[0], std::ssize(lines)});

  std::vector<int> places(lines.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](int place) { return lines[place]; });
  const Buffer<int> targets = device.upload<int>(places);
  Slab slab = device.make_slab({all.columns, std::ssize(lines), slices.count});
  for (Index first = 0, count = 0; first < std::ssize(places); first += count) {
    const int line = lines[places[first]];
    for (count = 1; first + count < std::ssize(places) && lines[places[first + count]] == line + count;) ++count;
    device.apply(read_run({line, count}), ops::PutLines{slab, targets.get() + first});
  }
  return slab;
}

}  // namespace tomobatch
