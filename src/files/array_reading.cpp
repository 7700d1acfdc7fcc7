#include "files/array_reading.hpp"

#include "files/interrupt.hpp"
#include "files/runs.hpp"

namespace tomobatch {
namespace {

constexpr Index kTileBytes = 1 << 20;

void read_chunk(ByteSource& source, const Runs& runs, std::size_t byte, std::span<std::byte> chunk) {
  constexpr std::size_t kSmallGap = 4 << 10;  // the disk delivers whole pages anyway
  constexpr std::size_t kWindowBytes = 1 << 20;
  // Reading through small gaps costs less than a call for each run.
  const bool reads_gaps = runs.gap() > 0 && runs.gap() <= kSmallGap && !source.is_compressed();
  std::vector<std::pair<std::uint64_t, std::span<std::byte>>> near;
  std::vector<std::byte> window;
  const auto end_of_near = [&] { return near.back().first + near.back().second.size(); };
  const auto read_near = [&] {
    throw_if_stopped();
    if (near.size() == 1) {
      source.read(near[0].first, near[0].second);
    } else {
      window.resize(end_of_near() - near[0].first);
      source.read(near[0].first, window);
      for (const auto& [offset, part] : near) std::copy_n(&window[offset - near[0].first], part.size(), part.begin());
    }
    near.clear();
  };
  runs.for_each(byte, chunk, [&](std::uint64_t offset, std::span<std::byte> part) {
    if (!near.empty() &&
        (!reads_gaps || offset - end_of_near() > kSmallGap || offset + part.size() - near[0].first > kWindowBytes))
      read_near();
    near.emplace_back(offset, part);
  });
  if (!near.empty()) read_near();
}

/// Cuts a box at the edges of chunks, into tiles of about kTileBytes with lines as long as possible. The axes before
/// `first_axis` stay whole.
std::array<std::vector<Range>, 3> tiles_of(const StoredArray& array, int first_axis) {
  std::array<Index, 3> tile = array.sizes;
  for (int axis = first_axis; axis < 3; ++axis) tile[axis] = std::min(array.chunk[axis], array.sizes[axis]);
  std::array<std::vector<Range>, 3> cuts;
  for (int axis = first_axis; axis < 3; ++axis) {
    const auto bytes = static_cast<Index>(tile[0] * tile[1] * tile[2] * array.voxel_bytes());
    const Index step = array.chunk[axis] * std::max<Index>(1, kTileBytes / bytes);
    tile[axis] = std::min(step, array.sizes[axis]);
    const Index end = array.corner[axis] + array.sizes[axis];
    for (Index first = array.corner[axis]; first < end; first = cuts[axis].back().end())
      cuts[axis].push_back({first, std::min(step - first % array.chunk[axis], end - first)});
  }
  return cuts;
}

/// Calls `read(source, steps)` for runs of `count` steps. Each further source takes `buffer_bytes` beside its own.
template <class Read>
void share_out(ThreadPool& threads, const StoredArray& array, ByteSource& source, Index count, std::size_t buffer_bytes,
               Read read) {
  if (!array.open_values && source.is_compressed()) return read(source, Range{0, count});  // gzip has no way in
  const auto afforded = static_cast<Index>(1 + array.spare_bytes / (1 + array.reader_bytes + buffer_bytes));
  // Threads share a plain file, and take small turns, so that none is left to end alone.
  constexpr Index kStepsInTurn = 4;
  const Index runs =
      array.open_values ? std::min<Index>({count, threads.size(), afforded}) : ceil_div(count, kStepsInTurn);
  threads.for_each(runs, [&](Index run) {
    const std::unique_ptr<ByteSource> own = run > 0 && array.open_values ? array.open() : nullptr;
    read(own ? *own : source, even_share(count, run, runs));
    if (own) own->verify();
  });
}

/// Of a volume's bytes. A plane has one reader where it must be decoded.
std::vector<Range> steps_of(const StoredArray& array) {
  const auto plane_bytes = static_cast<Index>(array.sizes[0] * array.sizes[1] * array.voxel_bytes());
  if (!array.open_values) return cut({0, plane_bytes * array.sizes[2]}, kTileBytes);
  std::vector<Range> steps = tiles_of(array, 2)[2];
  for (Range& step : steps) step = {(step.first - array.corner[2]) * plane_bytes, step.count * plane_bytes};
  return steps;
}

/// Decodes each chunk once, however it is shaped.
void copy_by_tiles(ThreadPool& threads, ByteSource& source, const StoredArray& array, Index volume,
                   const StoredArray& plain, const File& copy) {
  const std::array<std::vector<Range>, 3> cuts = tiles_of(array, 0);
  const auto copy_tiles = [&](ByteSource& own, Range tiles) {
    std::vector<std::byte> buffer;
    StoredArray target = plain;
    target.whole = plain.sizes;
    for (Index tile = tiles.first; tile < tiles.end(); ++tile) {
      Box box{volume};
      for (Index axis = 0, rest = tile; axis < 3; rest /= std::ssize(cuts[axis++])) {
        box.ranges[axis] = cuts[axis][rest % std::ssize(cuts[axis])];
        target.sizes[axis] = box.ranges[axis].count;
        target.corner[axis] = box.ranges[axis].first - array.corner[axis];
      }
      buffer.resize(target.sizes[0] * target.sizes[1] * target.sizes[2] * array.voxel_bytes());
      chunks_of(own, array)->read_box(box, buffer);
      Runs(target, volume).for_each(0, std::span(buffer), [&](std::uint64_t offset, std::span<std::byte> part) {
        copy.write(offset, part);
      });
    }
  };
  share_out(threads, array, source, std::ssize(cuts[0]) * std::ssize(cuts[1]) * std::ssize(cuts[2]), kTileBytes,
            copy_tiles);
}

}  // namespace

BoxSource* chunks_of(ByteSource& source, const StoredArray& array) {
  auto* chunks = dynamic_cast<BoxSource*>(&source);
  return chunks != nullptr && chunks->sizes() == array.whole.value_or(array.sizes) ? chunks : nullptr;
}

void read_to_device(Device& device, const StoredArray& array, ByteSource& source, Index volume, std::byte* to) {
  const Runs runs(array, volume);
  const std::vector<Range> steps = steps_of(array);
  const auto plane_bytes = static_cast<Index>(array.sizes[0] * array.sizes[1] * array.voxel_bytes());
  const std::size_t block_bytes =
      chunks_of(source, array) == nullptr ? 0 : std::min<std::size_t>(array.block_bytes, array.chunk[2] * plane_bytes);
  share_out(device.threads(), array, source, std::ssize(steps), block_bytes, [&](ByteSource& own, Range own_steps) {
    const Range bytes = hull(steps[own_steps.first], steps[own_steps.end() - 1]);
    const Box box{volume,
                  {{{array.corner[0], array.sizes[0]},
                    {array.corner[1], array.sizes[1]},
                    {array.corner[2] + bytes.first / plane_bytes, bytes.count / plane_bytes}}}};
    BoxSource* const chunks = chunks_of(own, array);
    device.attach_thread();
    device.stream_in(to + bytes.first, bytes.count, [&](std::size_t byte, std::span<std::byte> part) {
      chunks != nullptr ? chunks->read_part(box, byte, part, array.block_bytes)
                        : read_chunk(own, runs, bytes.first + byte, part);
    });
  });
}

void StoredArray::write_plain_copy(const File& copy, std::uint64_t at, ThreadPool* pool) const {
  ThreadPool alone(1);
  ThreadPool& threads = pool != nullptr ? *pool : alone;
  const std::unique_ptr<ByteSource> source = open();
  const StoredArray plain = in_plain_copy(copy.path(), at);
  const std::vector<Range> steps = steps_of(*this);
  for (Index volume = 0; volume < volumes; ++volume) {
    if (chunks_of(*source, *this) != nullptr) {
      copy_by_tiles(threads, *source, *this, volume, plain, copy);
      continue;
    }
    share_out(threads, *this, *source, std::ssize(steps), kTileBytes, [&](ByteSource& own, Range own_steps) {
      std::vector<std::byte> buffer;
      for (const Range part : cut(hull(steps[own_steps.first], steps[own_steps.end() - 1]), kTileBytes)) {
        buffer.resize(part.count);
        read_chunk(own, Runs(*this, volume), part.first, buffer);
        copy.write(plain.offset_of(volume, {}) + part.first, buffer);
      }
    });
  }
  source->verify();
}

}  // namespace tomobatch
