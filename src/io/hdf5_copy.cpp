#include "io/hdf5_copy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/error.hpp"
#include "files/byte_source.hpp"
#include "files/interrupt.hpp"

namespace tomobatch::h5 {
namespace {

hsize_t product_of(const std::vector<hsize_t>& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), hsize_t{1}, std::multiplies());
}

/// The chunks of a dataset, in the order of its values.
struct Chunks {
  std::vector<hsize_t> sizes;
  std::vector<hsize_t> chunk;

  Index count() const {
    hsize_t all = 1;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) all *= ceil_div(sizes[axis], chunk[axis]);
    return static_cast<Index>(all);
  }
  std::vector<hsize_t> start_of(hsize_t number) const {
    std::vector<hsize_t> start(sizes.size());
    for (std::size_t axis = sizes.size(); axis-- > 0; number /= ceil_div(sizes[axis], chunk[axis]))
      start[axis] = number % ceil_div(sizes[axis], chunk[axis]) * chunk[axis];
    return start;
  }
  /// Fewer at an edge.
  hsize_t values_in(Index number) const {
    const std::vector<hsize_t> start = start_of(number);
    hsize_t values = 1;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) values *= std::min(chunk[axis], sizes[axis] - start[axis]);
    return values;
  }
};

/// As HDF5's filter does, for a chunk with `room` for values. One at an edge is filled up.
void shuffle(std::span<const std::byte> values, std::size_t value_bytes, std::size_t room, std::vector<std::byte>& to) {
  to.resize(room * value_bytes);
  const std::size_t count = values.size() / value_bytes;
  for (std::size_t byte = 0; byte < value_bytes; ++byte) {
    std::byte* plane = &to[byte * room];
    for (std::size_t i = 0; i < count; ++i) plane[i] = values[i * value_bytes + byte];
    std::fill(plane + count, plane + room, std::byte{0});
  }
}

void copy_attributes(const Document& from, hid_t source, const Document& to, hid_t target) {
  std::vector<std::string> names;
  const auto add = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* all) -> herr_t {
    static_cast<std::vector<std::string>*>(all)->emplace_back(name);
    return 0;
  };
  from.check(H5Aiterate2(source, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
  for (const std::string& name : names) {
    const Handle attribute = from.own(H5Aopen(source, name.c_str(), H5P_DEFAULT));
    const Handle type = from.own(H5Aget_type(attribute));
    const Handle space = from.own(H5Aget_space(attribute));
    std::vector<std::byte> values(from.check(H5Sget_simple_extent_npoints(space)) * H5Tget_size(type) + 1);
    from.check(H5Aread(attribute, type, values.data()));
    const auto free_texts = [&](void* read) { H5Dvlen_reclaim(type, space, H5P_DEFAULT, read); };
    const std::unique_ptr<void, decltype(free_texts)> texts(values.data(), free_texts);
    to.check(
        H5Awrite(to.own(H5Acreate2(target, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT)), type, values.data()));
  }
}

void copy_chunks(const Document& from, hid_t source, const Document& to, hid_t target) {
  std::vector<std::byte> packed;
  const Chunks chunks{from.sizes_of(source), from.chunk_of(source)};
  for (Index number = 0; number < chunks.count(); ++number) {
    throw_if_stopped();
    const std::vector<hsize_t> start = chunks.start_of(number);
    hsize_t bytes = 0;
    std::uint32_t skipped_filters = 0;
    from.check(H5Dget_chunk_storage_size(source, start.data(), &bytes));
    packed.resize(bytes);
    from.check(H5Dread_chunk(source, H5P_DEFAULT, start.data(), &skipped_filters, packed.data()));
    to.check(H5Dwrite_chunk(target, H5P_DEFAULT, skipped_filters, start.data(), bytes, packed.data()));
  }
}

void copy_dataset(const Document& from, const std::string& name, const Document& to, const std::string& path) {
  const Handle source = from.object(name);
  const Handle options = from.own(H5Dget_create_plist(source));
  const bool is_chunked = H5Pget_layout(options) == H5D_CHUNKED;
  if (!is_chunked) {
    to.check(H5Pset_layout(options, H5D_CONTIGUOUS));
    to.check(H5Pset_alloc_time(options, H5D_ALLOC_TIME_EARLY));
    to.check(H5Pset_fill_time(options, H5D_FILL_TIME_NEVER));
  }
  const Handle target = to.own(H5Dcreate2(to.root(), path.c_str(), from.own(H5Dget_type(source)),
                                          from.own(H5Dget_space(source)), to.link_options(), options, H5P_DEFAULT));
  copy_attributes(from, source, to, target);
  if (is_chunked) return copy_chunks(from, source, to, target);
  const std::unique_ptr<ByteSource> values = open_plain_bytes(from.path());
  const File file(to.path(), File::Mode::write);
  const hsize_t bytes = H5Dget_storage_size(source);
  std::vector<std::byte> buffer(std::min<hsize_t>(bytes, 1 << 20));
  for (hsize_t done = 0; done < bytes; done += buffer.size()) {
    throw_if_stopped();
    const auto part = std::span(buffer).first(std::min<hsize_t>(buffer.size(), bytes - done));
    values->read(H5Dget_offset(source) + done, part);
    file.write(H5Dget_offset(target) + done, part);
  }
}

void copy_group(const Document& from, const std::string& name, const Document& to, const std::string& top) {
  const Handle target =
      to.own(H5Gcreate2(to.root(), (top + name).c_str(), to.link_options(), H5P_DEFAULT, H5P_DEFAULT));
  copy_attributes(from, from.object(name + "/"), to, target);
  for (const std::string& member : from.names_in(name + "/")) {
    const std::string path = fmt::format("{}/{}", name, member);
    if (path == "/entry/plot/data") {  // a second name of /data, which comes earlier in the alphabet
      to.check(H5Lcreate_hard(to.root(), (top + "/data").c_str(), target, "data", H5P_DEFAULT, H5P_DEFAULT));
    } else if (from.has(path)) {
      copy_dataset(from, path, to, top + path);
    } else if (from.has(path, H5I_GROUP)) {
      copy_group(from, path, to, top);
    }
  }
}

}  // namespace

void deflate_values(const Document& from, const Document& to, const std::string& name, const Compressors& compressors) {
  Lock lock;
  const Handle source = from.object(name);
  const Handle target = to.object(name);
  const Chunks chunks{from.sizes_of(source), to.chunk_of(target)};
  const std::size_t value_bytes = H5Tget_size(from.own(H5Dget_type(source)));
  std::uint64_t offset = H5Dget_offset(source);
  lock.release();

  const std::unique_ptr<ByteSource> stored = open_plain_bytes(from.path());
  const std::size_t room = product_of(chunks.chunk);
  const auto fetch = [&](Index number, std::vector<std::byte>& values) {
    values.resize(chunks.values_in(number) * value_bytes);
    stored->read(std::exchange(offset, offset + values.size()), values);
  };
  const auto prepare = [&](std::vector<std::byte>& values, std::vector<std::byte>& spare) {
    shuffle(values, value_bytes, room, spare);
    values.swap(spare);
  };
  const auto store = [&](Index number, std::span<const std::byte> packed) {
    const Lock storing;
    to.check(H5Dwrite_chunk(target, H5P_DEFAULT, 0, chunks.start_of(number).data(), packed.size(), packed.data()));
  };
  deflate_blocks({DeflateJob::Framing::zlib, chunks.count(), room * value_bytes, fetch, prepare, store}, compressors);
}

void copy_result(const Document& from, const Document& to, const std::string& group) {
  copy_group(from, "", to, group);
}

}  // namespace tomobatch::h5
