#pragma once

#include <array>

#include "backend/device.hpp"
#include "files/box_source.hpp"
#include "geometry/layout.hpp"

namespace tomobatch {

enum class ElementType { uint8, int8, uint16, int16, uint32, int32, uint64, int64, float32, float64 };

std::size_t size_of(ElementType type);
std::string name_of(ElementType type);
/// Nothing if there is no such type.
std::optional<ElementType> element_type(bool is_float, bool is_signed, std::size_t bytes);

/// Volumes of i x j x k voxels that follow each other in a file, with i fastest and a voxel's channels together.
struct StoredArray {
  fs::path path;
  /// Costly to read in any other way than once from the start, so work in slabs takes a plain copy.
  bool compressed = false;
  std::uint64_t offset = 0;  // of the first value, after inflating
  std::array<Index, 3> sizes{};
  Index volumes = 1;
  ElementType type = ElementType::float32;
  Pixel pixel = Pixel::scalar;
  bool swap_bytes = false;
  double slope = 1;
  double intercept = 0;
  AxisOrder axes;
  /// For a format whose values do not lie in the file in this order.
  std::function<std::unique_ptr<ByteSource>()> open_values;
  /// Opens any other that is `compressed`.
  std::function<std::unique_ptr<ByteSource>(const fs::path& path, std::uint64_t inflated_bytes)> inflate;
  /// If the array is a box within a larger one: that one's sizes, and where the box starts.
  std::optional<std::array<Index, 3>> whole;
  std::array<Index, 3> corner{};
  /// Along these of i, j, k the data is the mirror image of what is stored. Offsets and the corner are as stored.
  std::array<bool, 3> reversed{};
  /// The voxels that are decoded together.
  std::array<Index, 3> chunk{1, 1, 1};
  /// Host memory that an open source takes to decode them.
  std::size_t reader_bytes = 0;
  /// And what it may take beside that, where a device asks for a slab in parts.
  std::size_t block_bytes = kUsualBlockBytes;
  /// What further sources may take, to decode on other threads.
  std::size_t spare_bytes = 0;

  /// How a result stores data of this layout.
  static StoredArray for_result(const Layout& layout, fs::path path, std::uint64_t offset);

  Extent extent() const { return {sizes[axes.column], sizes[axes.line], sizes[axes.slice]}; }
  std::size_t voxel_bytes() const { return size_of(type) * channels_of(pixel); }
  std::size_t slab_bytes(Index slices) const { return extent().cells() * slices * voxel_bytes(); }
  std::uint64_t end_offset() const;
  /// Of the voxel (i, j, k).
  std::uint64_t offset_of(Index volume, std::array<Index, 3> voxel) const;
  std::unique_ptr<ByteSource> open() const;
  /// Of its own voxels, without the rest of a larger array.
  std::uint64_t plain_bytes() const { return slab_bytes(extent().slices) * volumes; }
  /// Stores those as they are, and verifies the source.
  void write_plain_copy(const File& copy, std::uint64_t at, ThreadPool* pool = nullptr) const;
  /// The same array in such a copy.
  StoredArray in_plain_copy(fs::path copy, std::uint64_t at) const;
  /// These columns, lines and slices alone.
  StoredArray box(std::array<Range, 3> kept) const;
};

/// Some slices on a device, still in the type and order of their file.
class RawSlab {
 public:
  RawSlab() = default;
  RawSlab(Device& device, const StoredArray& array, ByteSource& source, Index volume, Range slices);

  /// Converts each channel to float32 [slice][line][column], and lets the stored bytes go.
  /// Adds to `overflowed` how many finite values have become infinite.
  std::vector<Slab> decode(Device& device, Index* overflowed = nullptr) &&;

 private:
  StoredArray array_;  // cut down to the slices
  Buffer<std::byte> bytes_;
};

/// Of an array with one channel.
Slab read_slab(Device& device, const StoredArray& array, Index volume, Range slices);

/// Brings the channels of some slices into the type and order of a result's or scratch file's array. One that needs no
/// change gives up its memory.
Buffer<std::byte> encode(Device& device, std::span<Slab* const> channels, const StoredArray& array);
void write_slab(Device& device, const void* encoded, const StoredArray& array, const File& file, Index volume,
                Range slices);

/// Gives the values of one k at a time, counted on through all volumes, with a voxel's channels together.
using PlaneSource = std::function<std::vector<float>(Index plane)>;

/// Reads scaled values on the host, for pictures and exports.
class ValueReader {
 public:
  explicit ValueReader(StoredArray array) : array_(std::move(array)), source_(array_.open()) {}

  const StoredArray& array() const { return array_; }
  /// All channels of `count` voxels that follow each other within a plane.
  std::vector<float> read(Index volume, std::array<Index, 3> first, Index count);
  /// Until this returns, what was read may be wrong.
  void verify() { source_->verify(); }

 private:
  std::vector<float> read_stored(Index volume, std::array<Index, 3> first, Index count);

  StoredArray array_;
  std::unique_ptr<ByteSource> source_;
  std::uint64_t position_ = 0;
};

}  // namespace tomobatch
