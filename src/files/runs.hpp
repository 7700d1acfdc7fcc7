#pragma once

#include <algorithm>

#include "files/stored_array.hpp"

namespace tomobatch {

/// Where a box lies in a file: runs of equal length.
class Runs {
 public:
  Runs(const StoredArray& box, Index volume) : first_(box.offset_of(volume, {0, 0, 0})) {
    const std::array<Index, 3> whole = box.whole.value_or(box.sizes);
    const bool has_whole_lines = box.sizes[0] == whole[0];
    line_stride_ = whole[0] * box.voxel_bytes();
    plane_stride_ = line_stride_ * whole[1];
    runs_in_plane_ = has_whole_lines ? 1 : box.sizes[1];
    length_ = box.sizes[0] * box.voxel_bytes() * (has_whole_lines ? box.sizes[1] : 1);
    gap_ = (has_whole_lines ? plane_stride_ : line_stride_) - length_;
  }

  /// Between most runs.
  std::size_t gap() const { return gap_; }
  /// In the file, of a byte of the box.
  std::uint64_t offset_of(std::size_t byte) const {
    const std::size_t run = byte / length_;
    return first_ + run / runs_in_plane_ * plane_stride_ + run % runs_in_plane_ * line_stride_ + byte % length_;
  }

  /// Calls `visit(file offset, part)` for the parts of a chunk that starts at `byte` of the box.
  template <class Byte, class Visit>
  void for_each(std::size_t byte, std::span<Byte> chunk, Visit visit) const {
    while (!chunk.empty()) {
      const std::size_t size = gap() == 0 ? chunk.size() : std::min(chunk.size(), length_ - byte % length_);
      visit(offset_of(byte), chunk.first(size));
      chunk = chunk.subspan(size);
      byte += size;
    }
  }

 private:
  std::uint64_t first_;
  std::size_t line_stride_;
  std::size_t plane_stride_;
  std::size_t runs_in_plane_;
  std::size_t length_;
  std::size_t gap_;
};

}  // namespace tomobatch
