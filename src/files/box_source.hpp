#pragma once

#include <array>
#include <vector>

#include "core/extent.hpp"
#include "files/byte_source.hpp"

namespace tomobatch {

/// Some voxels of one volume, along i, j and k.
struct Box {
  Index volume = 0;
  std::array<Range, 3> ranges;

  bool operator==(const Box&) const = default;
};

/// What a source of chunks may hold to serve small reads, unless memory is scarce.
constexpr std::size_t kUsualBlockBytes = 64 << 20;

/// Values that are stored in chunks, so that a box costs only the chunks that it touches.
class BoxSource : public ByteSource {
 public:
  /// `depth` is that of the chunks, along k.
  BoxSource(std::array<Index, 3> sizes, std::size_t voxel_bytes, Index depth)
      : sizes_(sizes), voxel_bytes_(voxel_bytes), depth_(depth) {}

  const std::array<Index, 3>& sizes() const { return sizes_; }
  bool is_compressed() const final { return true; }
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) final;
  /// The box's bytes from `byte` on. Unless that is all the rest of it, they come through a block of planes, so that
  /// the next call need not decode the same chunks again.
  void read_part(const Box& box, std::size_t byte, std::span<std::byte> to, std::size_t block_bytes);
  virtual void read_box(const Box& box, std::span<std::byte> to) = 0;

 private:
  std::array<Index, 3> sizes_;
  std::size_t voxel_bytes_;
  Index depth_;
  Box held_;
  std::vector<std::byte> block_;
};

}  // namespace tomobatch
