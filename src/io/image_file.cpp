#include "io/image_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "backend/slabs.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "files/interrupt.hpp"
#include "io/nifti.hpp"
#include "io/tiff.hpp"

namespace tomobatch {
namespace {

bool is_nifti_format(ImageFile::Format format) {
  return format == ImageFile::Format::nifti || format == ImageFile::Format::nifti_gzip;
}

/// Data without a range of finite values is stored as the lowest integer.
ops::Levels levels_of(ElementType type, Interval<double> range) {
  return {.low = range.low <= range.high ? range.low : 0,
          .width = range.low < range.high ? range.high - range.low : 1,
          .steps = type == ElementType::uint8 ? 255.0 : 65535.0,
          .sign_bit = type == ElementType::int16 ? 0x8000U : 0U};
}

template <class T, class Convert>
std::vector<std::byte> bytes_of(const std::vector<float>& values, Convert convert) {
  std::vector<std::byte> bytes(values.size() * sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto stored = static_cast<T>(convert(values[i]));
    std::memcpy(&bytes[i * sizeof(T)], &stored, sizeof(T));
  }
  return bytes;
}

std::vector<std::byte> plane_bytes(const ImageFile& image, const std::vector<float>& values) {
  if (is_colour(image.layout.pixel)) return bytes_of<std::uint8_t>(values, ops::to_byte);
  if (!image.integers) return bytes_of<float>(values, std::identity());
  const auto level = [levels = levels_of(*image.integers, image.range)](float value) { return levels.of(value); };
  return image.integers == ElementType::uint8 ? bytes_of<std::uint8_t>(values, level)
                                              : bytes_of<std::uint16_t>(values, level);
}

}  // namespace

std::optional<ImageFile::Format> ImageFile::format_of(const std::string& name) {
  const std::string lower = to_lower(name);
  if (lower.ends_with(".nii")) return Format::nifti;
  if (lower.ends_with(".nii.gz")) return Format::nifti_gzip;
  if (!lower.ends_with(".tif") && !lower.ends_with(".tiff")) return std::nullopt;
  return lower.find('?') == std::string::npos ? Format::tiff : Format::tiff_slices;
}

const std::vector<std::string>& ImageFile::dtype_names() {
  static const std::vector<std::string> names{"float32", "uint16", "int16", "uint8"};
  return names;
}

std::optional<ElementType> ImageFile::integers_named(const std::string& dtype) {
  for (const ElementType type : {ElementType::uint16, ElementType::int16, ElementType::uint8}) {
    if (name_of(type) == dtype) return type;
  }
  return std::nullopt;
}

std::string ImageFile::objection() const {
  if (!integers || layout.pixel == Pixel::scalar) return "";
  return fmt::format("integers span the range of one value a voxel, but the data is {}. Leave the type out",
                     name_of(layout.pixel));
}

StoredArray ImageFile::array(const fs::path& path) const {
  StoredArray array = StoredArray::for_result(layout, path, 0);
  if (format == Format::tiff_slices) array.sizes[2] = array.volumes = 1;
  array.offset = is_nifti_format(format) ? nifti_header_bytes(layout, signature) : tiff_header_bytes(array);
  if (!integers) return array;
  const ops::Levels levels = levels_of(*integers, range);
  array.type = *integers;
  array.slope = levels.width / levels.steps;
  array.intercept = levels.low + array.slope * levels.sign_bit;
  return array;
}

std::string ImageFile::header() const {
  return (is_nifti_format(format) ? nifti_header : tiff_header)(layout, array(), signature);
}

Buffer<std::byte> ImageFile::encode(Device& device, std::span<const SlabView> channels) const {
  if (!integers) {
    std::vector<Slab> copies;
    std::vector<Slab*> addresses;
    copies.reserve(channels.size());
    for (const SlabView& channel : channels) addresses.push_back(&copies.emplace_back(copy_of(device, channel)));
    return tomobatch::encode(device, addresses, StoredArray::for_result(layout, {}, 0));
  }
  const Extent extent = channels[0].extent;
  const AxisOrder axes = layout.result_axes();
  const std::array<Index, 3> sizes = axes.to_file(std::array{extent.columns, extent.lines, extent.slices});
  const auto [column, line, slice] = axes.to_slab(std::array{Index{1}, sizes[0], sizes[0] * sizes[1]});
  const auto quantize = [&, strides = ops::Strides{column, line, slice}]<class T>(T /*type*/) {
    Buffer<T> stored = device.memory().allocate<T>(extent.voxels());
    device.apply(channels[0], ops::Quantize<T>{stored.get(), strides, levels_of(*integers, range)});
    return buffer_cast<std::byte>(std::move(stored));
  };
  return integers == ElementType::uint8 ? quantize(std::uint8_t{}) : quantize(std::uint16_t{});
}

ByteStream ImageFile::stream_of(PlaneSource plane_at) const {
  return [image = *this, plane_at = std::move(plane_at), next = Index{0}, plane = std::vector<std::byte>(),
          taken = std::size_t{0}](std::span<std::byte> to) mutable {
    while (!to.empty()) {
      if (taken == plane.size()) plane = plane_bytes(image, plane_at(next++)), taken = 0;
      const std::size_t count = std::min(to.size(), plane.size() - taken);
      std::copy_n(&plane[std::exchange(taken, taken + count)], count, to.begin());
      to = to.subspan(count);
    }
  };
}

void ImageFile::write(const File& file, const std::string& header, const ByteStream& values,
                      const Compressors& compressors) const {
  constexpr Index kPartBytes = 1 << 20;
  std::span<const std::byte> head = std::as_bytes(std::span(header));
  const ByteStream next = [&](std::span<std::byte> to) {
    const std::size_t count = std::min(head.size(), to.size());
    std::copy_n(head.begin(), count, to.begin());
    head = head.subspan(count);
    values(to.subspan(count));
  };
  const std::uint64_t bytes = array().end_offset();
  if (format == Format::nifti_gzip) return write_gzip(file, bytes, next, compressors);
  std::vector<std::byte> buffer;
  for (const Range part : cut({0, static_cast<Index>(bytes)}, kPartBytes)) {
    throw_if_stopped();
    buffer.resize(part.count);
    next(buffer);
    file.write(part.first, buffer);
  }
}

void ImageFile::publish(const std::function<fs::path(Index file)>& path_of, PlaneSource plane_at,
                        ThreadPool& threads) const {
  const std::string head = header();
  const ByteStream values = stream_of(std::move(plane_at));
  for (Index file = 0; file < files(); ++file) {
    const PartialFile partial(path_of(file));
    write(File(partial.path(), File::Mode::write), head, values, {threads});
    partial.publish();
  }
}

bool ImageFile::is_whole(const fs::path& path) const {
  const File file(path, File::Mode::read);
  const std::uint64_t bytes = array().end_offset();
  return format == Format::nifti_gzip ? has_gzip_end(file, bytes) : file.size() == bytes;
}

}  // namespace tomobatch
