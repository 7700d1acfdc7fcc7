#pragma once

#include <array>
#include <string>

#include "backend/device.hpp"
#include "geometry/layout.hpp"
#include "io/byte_source.hpp"

namespace tomobatch {

enum class ElementType { uint8, int8, uint16, int16, uint32, int32, uint64, int64, float32, float64 };

std::size_t size_of(ElementType type);
std::string name_of(ElementType type);

/// Volumes of i x j x k values that follow each other in a file, with i fastest.
struct StoredArray {
  fs::path path;
  bool compressed = false;
  std::uint64_t offset = 0;  // of the first value, after inflating
  std::array<Index, 3> sizes{};
  Index volumes = 1;
  ElementType type = ElementType::float32;
  bool swap_bytes = false;
  double slope = 1;
  double intercept = 0;
  AxisOrder axes;

  Extent extent() const { return {sizes[axes.column], sizes[axes.line], sizes[axes.slice]}; }
  std::size_t slab_bytes(Index slices) const { return extent().cells() * slices * size_of(type); }
  std::uint64_t end_offset() const { return offset + slab_bytes(extent().slices) * volumes; }

  std::unique_ptr<ByteSource> open() const { return compressed ? open_bytes(path) : open_plain_bytes(path); }
  /// The same array in a copy that inflate_file made.
  StoredArray inflated_at(fs::path copy) const;
};

/// Some slices on a device, still in the type and order of their file.
class RawSlab {
 public:
  RawSlab() = default;
  RawSlab(Device& device, const StoredArray& array, ByteSource& source, Index volume, Range slices);

  /// Converts to float32 [slice][line][column], and lets the stored bytes go.
  Slab decode(Device& device) &&;

 private:
  StoredArray array_;  // cut down to the slices
  Buffer<std::byte> bytes_;
};

/// Brings a slab into the order of a float32 array's file, for write_slab.
Slab encode(Device& device, Slab slab, const StoredArray& array);
void write_slab(Device& device, const Slab& encoded, const StoredArray& array, const File& file, Index volume,
                Range slices);

}  // namespace tomobatch
