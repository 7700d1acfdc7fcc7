#include "files/stored_array.hpp"

#include <algorithm>
#include <vector>

#include "files/array_reading.hpp"
#include "files/runs.hpp"

namespace tomobatch {
namespace {

/// Calls `visit` with a value of the type.
template <class Visit>
auto with_type(ElementType type, Visit visit) {
  using Any = std::variant<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t,
                           std::uint64_t, std::int64_t, float, double>;
  constexpr auto kAll = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{Any(std::in_place_index<kIndex>)...};
  }
  (std::make_index_sequence<std::variant_size_v<Any>>());
  return std::visit(visit, kAll.at(static_cast<std::size_t>(type)));
}

StoredArray slices_of(const StoredArray& array, Range slices) {
  return array.box({{{0, array.extent().columns}, {0, array.extent().lines}, slices}});
}

/// Along i, j and k, in values; negative where the array is reversed.
std::array<Index, 3> file_strides(const StoredArray& array) {
  const Index channels = channels_of(array.pixel);
  std::array strides{channels, channels * array.sizes[0], channels * array.sizes[0] * array.sizes[1]};
  for (int axis = 0; axis < 3; ++axis) strides[axis] *= array.reversed[axis] ? -1 : 1;
  return strides;
}

ops::Strides slab_strides(const StoredArray& array) {
  const auto [column, line, slice] = array.axes.to_slab(file_strides(array));
  return {column, line, slice};
}

/// Where the voxel (0, 0, 0) is among the stored values.
Index first_value(const StoredArray& array) {
  Index first = 0;
  for (int axis = 0; axis < 3; ++axis) first -= std::min<Index>(0, file_strides(array)[axis]) * (array.sizes[axis] - 1);
  return first;
}

bool is_reversed(const StoredArray& array) { return array.reversed != std::array<bool, 3>{}; }

bool is_plain_slab(const StoredArray& array) {
  return array.type == ElementType::float32 && array.pixel == Pixel::scalar && array.axes == AxisOrder{} &&
         !array.swap_bytes && array.slope == 1 && array.intercept == 0 && !is_reversed(array);
}

template <class T>
ops::Decode<T> decoder(const StoredArray& array, const std::byte* bytes, ops::Strides strides, Index first) {
  return {reinterpret_cast<const T*>(bytes) + first, strides, array.swap_bytes, array.slope, array.intercept};
}

}  // namespace

std::size_t size_of(ElementType type) {
  return with_type(type, [](auto value) { return sizeof(value); });
}

std::string name_of(ElementType type) {
  return with_type(type, []<class T>(T /*value*/) {
    return (std::is_floating_point_v<T> ? "float"
            : std::is_signed_v<T>       ? "int"
                                        : "uint") +
           std::to_string(8 * sizeof(T));
  });
}

std::optional<ElementType> element_type(bool is_float, bool is_signed, std::size_t bytes) {
  const std::string wanted = (is_float ? "float" : is_signed ? "int" : "uint") + std::to_string(8 * bytes);
  for (int type = 0; type <= static_cast<int>(ElementType::float64); ++type) {
    if (name_of(ElementType{type}) == wanted) return ElementType{type};
  }
  return std::nullopt;
}

StoredArray StoredArray::for_result(const Layout& layout, fs::path path, std::uint64_t offset) {
  const std::vector<Index> shape = layout.shape();
  return {.path = std::move(path),
          .offset = offset,
          .sizes = {shape[0], shape[1], shape[2]},
          .volumes = layout.volumes(),
          .type = is_colour(layout.pixel) ? ElementType::uint8 : ElementType::float32,
          .pixel = layout.pixel,
          .axes = layout.result_axes()};
}

std::uint64_t StoredArray::end_offset() const {
  const auto [i, j, k] = whole.value_or(sizes);
  return offset + i * j * k * volumes * voxel_bytes();
}

std::uint64_t StoredArray::offset_of(Index volume, std::array<Index, 3> voxel) const {
  const std::array<Index, 3> all = whole.value_or(sizes);
  Index index = volume;
  for (const int axis : {2, 1, 0}) index = index * all[axis] + corner[axis] + voxel[axis];
  return offset + index * voxel_bytes();
}

std::unique_ptr<ByteSource> StoredArray::open() const {
  if (open_values) return open_values();
  return compressed ? inflate(path, end_offset()) : open_plain_bytes(path);
}

StoredArray StoredArray::in_plain_copy(fs::path copy, std::uint64_t at) const {
  return {.path = std::move(copy),
          .offset = at,
          .sizes = sizes,
          .volumes = volumes,
          .type = type,
          .pixel = pixel,
          .swap_bytes = swap_bytes,
          .slope = slope,
          .intercept = intercept,
          .axes = axes,
          .reversed = reversed};
}

StoredArray StoredArray::box(std::array<Range, 3> kept) const {
  StoredArray part = *this;
  part.whole = whole.value_or(sizes);
  kept = axes.to_file(kept);
  for (int axis = 0; axis < 3; ++axis) {
    part.corner[axis] += reversed[axis] ? sizes[axis] - kept[axis].end() : kept[axis].first;
    part.sizes[axis] = kept[axis].count;
  }
  return part;
}

RawSlab::RawSlab(Device& device, const StoredArray& array, ByteSource& source, Index volume, Range slices)
    : array_(slices_of(array, slices)), bytes_(device.memory().allocate<std::byte>(array.slab_bytes(slices.count))) {
  read_to_device(device, array_, source, volume, bytes_.get());
}

std::vector<Slab> RawSlab::decode(Device& device, Index* overflowed) && {
  std::vector<Slab> channels;
  Buffer<std::byte> bytes = std::move(bytes_);
  if (!bytes) return channels;
  if (is_plain_slab(array_)) {
    channels.emplace_back(buffer_cast<float>(std::move(bytes)), array_.extent());
    return channels;
  }
  for (Index channel = 0; channel < channels_of(array_.pixel); ++channel) {
    const Slab& slab = channels.emplace_back(device.make_slab(array_.extent()));
    with_type(array_.type, [&]<class T>(T /*value*/) {
      const Index beyond =
          device.apply(slab, decoder<T>(array_, bytes.get(), slab_strides(array_), first_value(array_) + channel));
      if (overflowed != nullptr) *overflowed += beyond;
    });
  }
  return channels;
}

Slab read_slab(Device& device, const StoredArray& array, Index volume, Range slices) {
  return std::move(RawSlab(device, array, *array.open(), volume, slices).decode(device).at(0));
}

Buffer<std::byte> encode(Device& device, std::span<Slab* const> channels, const StoredArray& array) {
  if (is_plain_slab(array)) return buffer_cast<std::byte>(std::move(*channels[0]).release());
  const Extent extent = channels[0]->extent;
  Buffer<std::byte> bytes = device.memory().allocate<std::byte>(array.slab_bytes(extent.slices));
  const ops::Strides strides = slab_strides(slices_of(array, {0, extent.slices}));
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    if (array.type == ElementType::uint8) {
      device.apply(*channels[channel],
                   ops::Interleave<std::uint8_t>{reinterpret_cast<std::uint8_t*>(bytes.get()) + channel, strides});
    } else {
      device.apply(*channels[channel],
                   ops::Interleave<float>{reinterpret_cast<float*>(bytes.get()) + channel, strides});
    }
  }
  return bytes;
}

void write_slab(Device& device, const void* encoded, const StoredArray& array, const File& file, Index volume,
                Range slices) {
  const Runs runs(slices_of(array, slices), volume);
  device.stream_out(encoded, array.slab_bytes(slices.count), [&](std::size_t byte, std::span<const std::byte> chunk) {
    runs.for_each(byte, chunk,
                  [&](std::uint64_t offset, std::span<const std::byte> part) { file.write(offset, part); });
    file.start_sync();
  });
}

std::vector<float> ValueReader::read(Index volume, std::array<Index, 3> first, Index count) {
  if (!is_reversed(array_)) return read_stored(volume, first, count);
  const auto [width, height, depth] = array_.sizes;
  const Index channels = channels_of(array_.pixel);
  const Index lines = ceil_div(first[0] + count, width);
  const std::vector<float> stored = read_stored(volume,
                                                {0, array_.reversed[1] ? height - first[1] - lines : first[1],
                                                 array_.reversed[2] ? depth - 1 - first[2] : first[2]},
                                                lines * width);
  std::vector<float> values;
  for (Index voxel = first[0]; voxel < first[0] + count; ++voxel) {
    const Index column = array_.reversed[0] ? width - 1 - voxel % width : voxel % width;
    const Index line = array_.reversed[1] ? lines - 1 - voxel / width : voxel / width;
    std::copy_n(&stored[(line * width + column) * channels], channels, std::back_inserter(values));
  }
  return values;
}

std::vector<float> ValueReader::read_stored(Index volume, std::array<Index, 3> first, Index count) {
  const std::uint64_t offset = array_.offset_of(volume, first);
  if (offset < position_ && source_->is_compressed() && chunks_of(*source_, array_) == nullptr) source_ = array_.open();
  std::vector<std::byte> bytes(count * array_.voxel_bytes());
  source_->read(offset, bytes);
  position_ = offset + bytes.size();
  std::vector<float> values(count * channels_of(array_.pixel));
  with_type(array_.type, [&]<class T>(T /*value*/) {
    const ops::Decode<T> decode = decoder<T>(array_, bytes.data(), {0, 0, 1}, 0);
    for (Index i = 0; i < std::ssize(values); ++i) values[i] = decode({.slice = i}, 0);
  });
  return values;
}

}  // namespace tomobatch
