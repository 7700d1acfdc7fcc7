#include "io/hdf5_chunks.hpp"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <numeric>

#include "files/interrupt.hpp"
#include "io/input_file.hpp"

namespace tomobatch::h5 {
namespace {

using Indices = std::vector<hsize_t>;

/// Moves on by `steps` along the first axes, the last of them fastest. Returns false after the end.
bool advance(Indices& at, const Indices& first, const Indices& end, const Indices& steps) {
  for (std::size_t axis = steps.size(); axis-- > 0; at[axis] = first[axis]) {
    if ((at[axis] += steps[axis]) < end[axis]) return true;
  }
  return false;
}

std::size_t place_in(const Indices& at, const Indices& corner, const Indices& sizes) {
  std::size_t place = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) place = place * sizes[axis] + at[axis] - corner[axis];
  return place;
}

bool inflate_zlib(std::span<std::byte> from, std::span<std::byte> to) {
  const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_ZLIB;
  state->next_in = reinterpret_cast<std::uint8_t*>(from.data()), state->avail_in = from.size();
  state->next_out = reinterpret_cast<std::uint8_t*>(to.data()), state->avail_out = to.size();
  return isal_inflate(state.get()) == ISAL_DECOMP_OK && state->block_state == ISAL_BLOCK_FINISH &&
         state->avail_out == 0;
}

}  // namespace

bool ChunkInflater::takes(const Document& file, hid_t creation_options) {
  std::vector<H5Z_filter_t> filters(file.check(H5Pget_nfilters(creation_options)));
  for (unsigned i = 0; i < filters.size(); ++i)
    filters[i] = file.check(H5Pget_filter2(creation_options, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr));
  unsigned leaves_edges_plain = 0;
  file.check(H5Pget_chunk_opts(creation_options, &leaves_edges_plain));
  return leaves_edges_plain == 0 && (filters == std::vector<H5Z_filter_t>{H5Z_FILTER_DEFLATE} ||
                                     filters == std::vector<H5Z_filter_t>{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE});
}

void ChunkInflater::load(const Indices& corner) {
  if (corner == corner_) return;
  throw_if_stopped();
  corner_.clear();
  std::uint32_t skipped = 0;  // a bit for each filter
  {
    const Lock lock;
    if (!dataset_) {
      file_.emplace(storage_.file, Document::Mode::read).unlock();
      dataset_.emplace(file_->object(storage_.name));
      filters_ = file_->check(H5Pget_nfilters(file_->own(H5Dget_create_plist(*dataset_))));
    }
    hsize_t bytes = 0;
    file_.value().check(H5Dget_chunk_storage_size(*dataset_, corner.data(), &bytes));
    packed_.resize(bytes);
    file_->check(H5Dread_chunk(*dataset_, H5P_DEFAULT, corner.data(), &skipped, packed_.data()));
  }
  plain_.resize(std::reduce(storage_.chunk.begin(), storage_.chunk.end(), hsize_t{value_bytes_}, std::multiplies()));
  is_shuffled_ = filters_ == 2 && skipped % 2 == 0;
  if ((skipped & filters_) != 0 && packed_.size() == plain_.size()) {
    plain_.swap(packed_);
  } else if (!inflate_zlib(packed_, plain_)) {
    refuse_file(storage_.file,
                storage_.name + " has a chunk that does not inflate. Copy the file again from its source");
  }
  corner_ = corner;
}

void ChunkInflater::copy_run(std::size_t first, std::size_t count, std::byte* to) const {
  if (!is_shuffled_) return void(std::copy_n(&plain_[first * value_bytes_], count * value_bytes_, to));
  for (std::size_t byte = 0, size = value_bytes_; byte < size; ++byte) {
    const std::byte* from = &plain_[byte * (plain_.size() / size) + first];
    for (std::size_t i = 0; i < count; ++i) to[i * size + byte] = from[i];
  }
}

void ChunkInflater::read(const Indices& start, const Indices& count, std::byte* to) {
  const Indices& chunk = storage_.chunk;
  const std::size_t axes = chunk.size();
  const Indices by_lines(axes - 1, 1);
  Indices first_corner(axes);
  Indices end(axes);
  for (std::size_t axis = 0; axis < axes; ++axis)
    first_corner[axis] = start[axis] / chunk[axis] * chunk[axis], end[axis] = start[axis] + count[axis];
  Indices corner = first_corner;
  Indices low(axes);
  Indices high(axes);
  do {
    load(corner);
    for (std::size_t axis = 0; axis < axes; ++axis)
      low[axis] = std::max(start[axis], corner[axis]), high[axis] = std::min(end[axis], corner[axis] + chunk[axis]);
    Indices at = low;
    do {
      copy_run(place_in(at, corner, chunk), high.back() - low.back(), to + place_in(at, start, count) * value_bytes_);
    } while (advance(at, low, high, by_lines));
  } while (advance(corner, first_corner, end, chunk));
}

}  // namespace tomobatch::h5
