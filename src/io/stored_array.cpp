#include "io/stored_array.hpp"

#include <algorithm>
#include <vector>

#include "core/stop.hpp"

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

std::array<Index, 3> strides_of(const std::array<Index, 3>& sizes) { return {1, sizes[0], sizes[0] * sizes[1]}; }

/// Where a range of slices lies in a file: runs of equal length at equal distances.
class Runs {
 public:
  Runs(const StoredArray& array, Index volume, Range slices) {
    const std::size_t slice_stride = strides_of(array.sizes)[array.axes.slice] * size_of(array.type);
    first_ = array.offset + volume * array.slab_bytes(array.extent().slices) + slices.first * slice_stride;
    length_ = slices.count * slice_stride;
    period_ = array.extent().slices * slice_stride;
  }

  std::size_t gap() const { return period_ - length_; }
  /// In the file, of a byte of the slab.
  std::uint64_t offset_of(std::size_t byte) const { return first_ + byte / length_ * period_ + byte % length_; }

  /// Calls `visit(file offset, part)` for the parts of a chunk that starts at `byte` of the slab.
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
  std::size_t length_;
  std::size_t period_;
};

void read_chunk(ByteSource& source, const Runs& runs, std::size_t byte, std::span<std::byte> chunk) {
  constexpr std::size_t kSmallGap = 8 << 10;
  constexpr std::size_t kWindowBytes = 1 << 20;
  if (runs.gap() == 0 || runs.gap() > kSmallGap || source.is_compressed()) {
    runs.for_each(byte, chunk, [&](std::uint64_t offset, std::span<std::byte> part) {
      throw_if_stopped();
      source.read(offset, part);
    });
    return;
  }
  // Reading through small gaps costs less than a call for each run.
  const std::uint64_t end = runs.offset_of(byte + chunk.size() - 1) + 1;
  std::vector<std::byte> window;
  std::uint64_t window_offset = 0;
  runs.for_each(byte, chunk, [&](std::uint64_t offset, std::span<std::byte> part) {
    if (part.size() > kWindowBytes) return source.read(offset, part);
    if (offset + part.size() > window_offset + window.size()) {
      throw_if_stopped();
      window_offset = offset;
      window.resize(std::min<std::uint64_t>(kWindowBytes, end - offset));
      source.read(offset, window);
    }
    std::ranges::copy(std::span(window).subspan(offset - window_offset, part.size()), part.begin());
  });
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

StoredArray StoredArray::inflated_at(fs::path copy) const {
  StoredArray plain = *this;
  plain.path = std::move(copy);
  plain.compressed = false;
  return plain;
}

RawSlab::RawSlab(Device& device, const StoredArray& array, ByteSource& source, Index volume, Range slices)
    : array_(array), bytes_(device.memory().allocate<std::byte>(array.slab_bytes(slices.count))) {
  array_.sizes[array.axes.slice] = slices.count;
  const Runs runs(array, volume, slices);
  device.stream_in(bytes_.get(), array.slab_bytes(slices.count),
                   [&](std::size_t byte, std::span<std::byte> chunk) { read_chunk(source, runs, byte, chunk); });
}

Slab RawSlab::decode(Device& device) && {
  if (!bytes_) return {};
  const Buffer<std::byte> bytes = std::move(bytes_);
  Slab slab = device.make_slab(array_.extent());
  const std::array<Index, 3> of_axis = strides_of(array_.sizes);
  const ops::Strides strides{of_axis[array_.axes.column], of_axis[array_.axes.line], of_axis[array_.axes.slice]};
  with_type(array_.type, [&]<class T>(T /*value*/) {
    device.apply(slab, ops::Decode<T>{reinterpret_cast<const T*>(bytes.get()), strides, array_.swap_bytes, array_.slope,
                                      array_.intercept});
  });
  return slab;
}

Slab encode(Device& device, Slab slab, const StoredArray& array) {
  if (array.axes == AxisOrder{}) return slab;
  std::array<Index, 3> sizes = array.sizes;
  sizes[array.axes.slice] = slab.extent.slices;
  std::array<Index, 3> strides{};
  strides[array.axes.column] = 1;
  strides[array.axes.line] = slab.extent.columns;
  strides[array.axes.slice] = slab.extent.cells();
  Slab encoded = device.make_slab({sizes[0], sizes[1], sizes[2]});
  device.apply(encoded, ops::Decode<float>{slab.values, {strides[0], strides[1], strides[2]}});
  return encoded;
}

void write_slab(Device& device, const Slab& encoded, const StoredArray& array, const File& file, Index volume,
                Range slices) {
  const Runs runs(array, volume, slices);
  device.stream_out(encoded.values, encoded.extent.bytes(), [&](std::size_t byte, std::span<const std::byte> chunk) {
    runs.for_each(byte, chunk,
                  [&](std::uint64_t offset, std::span<const std::byte> part) { file.write(offset, part); });
    file.start_sync();
  });
}

}  // namespace tomobatch
