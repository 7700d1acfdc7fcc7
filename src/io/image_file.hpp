#pragma once

#include "files/stored_array.hpp"
#include "geometry/view.hpp"
#include "io/deflate.hpp"

namespace tomobatch {

/// How an image is written as NIfTI or TIFF. Each file is a header and then plain values, before any compression, so
/// that many threads and ranks can fill it.
struct ImageFile {
  enum class Format { nifti, nifti_gzip, tiff, tiff_slices };

  Format format = Format::nifti;
  Layout layout;
  /// The type that spans `range`. Without one, values are stored as in a result.
  std::optional<ElementType> integers;
  Interval<double> range{0, 1};
  /// Goes into the header, where a program that saves the file anew drops it.
  std::string signature;

  /// By a file's name, in which a run of ? asks for slices. Nothing if it names none of the formats.
  static std::optional<Format> format_of(const std::string& name);
  /// Nothing for float32.
  static std::optional<ElementType> integers_named(const std::string& dtype);
  static const std::vector<std::string>& dtype_names();

  /// Why this data cannot be stored as those integers; empty if it can.
  std::string objection() const;
  /// Counted on through all volumes.
  Index planes() const { return layout.shape()[2] * layout.volumes(); }
  Index files() const { return format == Format::tiff_slices ? planes() : 1; }
  Index file_of(Index volume, Index plane) const { return volume * layout.shape()[2] + plane; }
  /// Where some slices lie. Those of a volume are some of the planes, and those of projections some lines of each.
  std::pair<Range, Range> lines_and_planes(Range slices) const {
    const Range all{0, layout.extent.lines};
    return layout.domain == Domain::volume ? std::pair(all, slices) : std::pair(slices, all);
  }
  /// The values of one file, with the slope and intercept that give the data back.
  StoredArray array(const fs::path& path = {}) const;
  /// All that comes before them.
  std::string header() const;

  /// Brings the channels of some slices into the files' type and order, on the device. They stay as they are.
  Buffer<std::byte> encode(Device& device, std::span<const SlabView> channels) const;
  /// The same on the host, for all planes in their order.
  ByteStream stream_of(PlaneSource plane_at) const;
  /// Writes one of the files, without waiting for the disk. `header` is its own, which all have in common.
  void write(const File& file, const std::string& header, const ByteStream& values,
             const Compressors& compressors) const;
  /// Writes all of them, each under another name until it is whole.
  void publish(const std::function<fs::path(Index file)>& path_of, PlaneSource plane_at, ThreadPool& threads) const;

  /// Whether a file is as long as these are. Throws ItemError if it cannot be read.
  bool is_whole(const fs::path& path) const;
};

}  // namespace tomobatch
