#include "files/box_source.hpp"

#include <algorithm>

namespace tomobatch {

std::size_t BoxSource::read_some(std::uint64_t offset, std::span<std::byte> to) {
  const std::uint64_t each = sizes_[0] * sizes_[1] * sizes_[2] * voxel_bytes_;
  for (std::size_t done = 0; done < to.size();) {
    const std::uint64_t within = (offset + done) % each;
    const auto part = to.subspan(done, std::min<std::uint64_t>(to.size() - done, each - within));
    read_part({static_cast<Index>((offset + done) / each), {{{0, sizes_[0]}, {0, sizes_[1]}, {0, sizes_[2]}}}}, within,
              part, kUsualBlockBytes);
    done += part.size();
  }
  return to.size();
}

void BoxSource::read_part(const Box& box, std::size_t byte, std::span<std::byte> to, std::size_t block_bytes) {
  const std::size_t plane_bytes = box.ranges[0].count * box.ranges[1].count * voxel_bytes_;
  const auto planes = [&](Range range) { return Box{box.volume, {box.ranges[0], box.ranges[1], range}}; };
  while (!to.empty()) {
    const Index plane = box.ranges[2].first + static_cast<Index>(byte / plane_bytes);
    const Index left = box.ranges[2].end() - plane;
    if (held_ != planes(held_.ranges[2]) || plane < held_.ranges[2].first || plane >= held_.ranges[2].end()) {
      if (byte % plane_bytes == 0 && to.size() == left * plane_bytes) return read_box(planes({plane, left}), to);
      const auto room = static_cast<Index>(std::max<std::size_t>(1, block_bytes / plane_bytes));
      const Box wanted = planes({plane, std::min({depth_ - plane % depth_, left, room})});
      held_ = {};
      block_.resize(wanted.ranges[2].count * plane_bytes);
      read_box(wanted, block_);
      held_ = wanted;
    }
    const std::size_t within = (plane - held_.ranges[2].first) * plane_bytes + byte % plane_bytes;
    const std::size_t count = std::min(to.size(), block_.size() - within);
    std::copy_n(&block_[within], count, to.begin());
    to = to.subspan(count);
    byte += count;
  }
}

}  // namespace tomobatch
