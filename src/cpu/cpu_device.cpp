#include "cpu/cpu_device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "core/host_allocator.hpp"
#include "core/text.hpp"
#include "cpu/cone_projector.hpp"
#include "cpu/convolve.hpp"
#include "cpu/decoding.hpp"
#include "cpu/digit_counts.hpp"
#include "cpu/interpolation.hpp"
#include "cpu/planar_projector.hpp"
#include "cpu/tiles.hpp"
#include "cpu/vectorize.hpp"
#include "cpu/whole_number_table.hpp"

namespace tomobatch::cpu {
namespace {

constexpr Index kCellsPerTask = 1 << 16;
constexpr Index kRun = 1024;  // values whose intermediate results stay in the L1 cache

/// Cuts each slice into parts of whole lines. The cut depends on the slice's shape alone, and so do sums over it.
struct Parts {
  explicit Parts(const Extent& of)
      : extent(of),
        lines(ceil_div(kCellsPerTask, of.columns)),
        per_slice(ceil_div(of.lines, lines)),
        count(per_slice * of.slices) {}

  Index slice_of(Index part) const { return part / per_slice; }
  Range lines_of(Index part) const {
    const Index first = part % per_slice * lines;
    return {first, std::min(lines, extent.lines - first)};
  }
  Range cells_of(Index part) const {
    return {lines_of(part).first * extent.columns, lines_of(part).count * extent.columns};
  }

  Extent extent;
  Index lines;
  Index per_slice;
  Index count;
};

template <class Op>
Index apply_to_lines(const SlabView slab, const Op op, Index slice, Range lines) {
  const int columns = static_cast<int>(slab.extent.columns);
  Index flagged = 0;
  for (Index line = lines.first; line < lines.end(); ++line) {
    float* values = slab.values + (slice * slab.extent.lines + line) * columns;
    const auto voxel = [&](int column) {
      return ops::Voxel{slice, static_cast<int>(line), column, line * columns + column};
    };
    if constexpr (ops::Counting<Op>) {
      for (int column = 0; column < columns; ++column) flagged += op.flags(voxel(column), values[column]) ? 1 : 0;
    }
    if constexpr (ops::Summing<Op>) {
      std::fill_n(values, columns, 0);
      for (int term = 0; term < op.terms(); ++term) {
#pragma GCC ivdep
        for (int column = 0; column < columns; ++column) values[column] += op.term(voxel(column), term);
      }
    } else {
#pragma GCC ivdep
      for (int column = 0; column < columns; ++column) values[column] = op(voxel(column), values[column]);
    }
  }
  return flagged;
}

template <ops::Stencil Op>
Index apply_to_lines(const SlabView slab, const Op op, Index slice, Range lines) {
  const int columns = static_cast<int>(slab.extent.columns);
  for (Index line = lines.first; line < lines.end(); ++line) {
    float* values = slab.values + (slice * slab.extent.lines + line) * columns;
    const auto own = op.line(static_cast<int>(slice), static_cast<int>(line));
    const int plain_end = own.is_plain() ? std::max(1, columns - 1) : 1;
    values[0] = own.template step<false>(0, values[0]);
#pragma GCC ivdep
    for (int column = 1; column < plain_end; ++column) values[column] = own.template step<true>(column, values[column]);
    for (int column = plain_end; column < columns; ++column)
      values[column] = own.template step<false>(column, values[column]);
  }
  return 0;
}

template <class T>
Index apply_to_lines(const SlabView slab, const ops::Decode<T> op, Index slice, Range lines) {
  const int columns = static_cast<int>(slab.extent.columns);
  Index flagged = 0;
  for (Index line = lines.first; line < lines.end(); ++line) {
    flagged += decode_run(op, op.source + op.strides.offset({slice, static_cast<int>(line)}), op.strides.column,
                          columns, slab.values + (slice * slab.extent.lines + line) * columns);
  }
  return flagged;
}

Index apply_to_lines(const SlabView slab, const ops::MapByTiles& op, Index slice, Range lines) {
  map_by_tiles(slab, op, slice, lines);
  return 0;
}

Index apply_to_lines(const SlabView slab, const ops::Interpolate& op, Index slice, Range lines) {
  interpolate(slab, op, slice, lines);
  return 0;
}

Index apply_to_lines(const SlabView slab, const ops::SpreadToColumns& op, Index view, Range columns) {
  const Index slices = slab.extent.columns;
  for (Index column = columns.first; column < columns.end(); ++column) {
    float* sums = slab.values + (view * slab.extent.lines + column) * slices;
    std::fill_n(sums, slices, 0.0F);
    op.for_each_voxel(view, static_cast<int>(column), [&](const float* values, float weight) {
#pragma omp simd
      for (Index slice = 0; slice < slices; ++slice) sums[slice] += weight * values[slice];
    });
  }
  return 0;
}

/// A run of columns at a time, so that they share the loop over their taps.
Index apply_to_lines(const SlabView slab, const ops::FilterSlices& op, Index slice, Range lines) {
  constexpr int kColumns = ops::FilterSlices::kRun;
  for (Index cell = lines.first * slab.extent.columns; cell < lines.end() * slab.extent.columns; cell += kColumns) {
    const ops::FilterSlices::Run run = op.run_of(static_cast<int>(cell % slab.extent.columns));
    std::array<float, kColumns> sums{};
    for (int distance = run.reach; distance >= 0; --distance) {
      const float* taps = op.taps + run.first_tap + Index{distance} * kColumns;
      const float* below = op.slice_near(slice, -distance) + cell;
      const float* above = op.slice_near(slice, distance) + cell;
#pragma omp simd
      for (int i = 0; i < kColumns; ++i) sums[i] += taps[i] * (below[i] + above[i]);
    }
    std::ranges::copy(sums, slab.values + slice * slab.extent.cells() + cell);
  }
  return 0;
}

/// An operation with whatever its loop on the CPU needs beside it.
template <class Op>
const Op& prepare(const Op& op, Index /*voxels*/) {
  return op;
}

struct PreparedMap {
  ops::MapLevels op;
  WholeNumberTable<float> table;
};

PreparedMap prepare(const ops::MapLevels& op, Index voxels) {
  if (op.per_slice != 0) return {op};
  return {op, {op.binning_of(0), voxels, [&](float value) { return op({}, value); }}};
}

/// The look-ups would keep the whole loop from vectorizing, so they get one of their own.
Index apply_to_lines(const SlabView slab, const PreparedMap& map, Index slice, Range lines) {
  const ops::MapLevels& op = map.op;
  const Binning binning = op.binning_of(slice);
  const float* levels = op.levels_of(slice);
  std::array<int, kRun> edges;
  std::array<float, 2 * kRun> pairs;
  float* values = slab.values + slice * slab.extent.cells() + lines.first * slab.extent.columns;
  for (Index left = lines.count * slab.extent.columns; left > 0; left -= kRun, values += kRun) {
    const Index count = std::min(left, kRun);
    if (map.table.find(values, count, edges.data())) {
      const float* entries = map.table.entries();
#pragma GCC unroll 8
      for (Index i = 0; i < count; ++i) values[i] = entries[edges[i]];
      continue;
    }
    for (Index i = 0; i < count; ++i) {
      const Binning::Place place = binning.place_of(values[i]);
      edges[i] = place.edge;
      values[i] = ops::MapLevels::share_of(place, values[i]);
    }
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) std::memcpy(&pairs[2 * i], levels + edges[i], 2 * sizeof(float));
    for (Index i = 0; i < count; ++i) values[i] = ops::MapLevels::blend(&pairs[2 * i], values[i]);
  }
  return 0;
}

/// Calls `use(values, count)` for short runs of the cells, with NaN in place of those that the mask drops.
template <class Use>
void for_kept_runs(const SlabView& slab, const Field& mask, Index slice, Range cells, Use use) {
  std::array<float, kRun> kept;
  for (Index first = cells.first; first < cells.end(); first += kRun) {
    const int count = static_cast<int>(std::min(kRun, cells.end() - first));
    const float* values = slab.values + slice * slab.extent.cells() + first;
    if (mask.values != nullptr) {
      const float* weights = mask.from_slice(slice).values + first;
      for (int i = 0; i < count; ++i) {
        const float value = values[i];  // loaded whatever the mask says, or the loop would branch
        kept[i] = weights[i] != 0 ? value : NAN;
      }
    } else if (mask.constant == 0) {
      kept.fill(NAN);
    }
    use(mask.values != nullptr || mask.constant == 0 ? kept.data() : values, count);
  }
}

/// Keeps several running summaries, so that the loop vectorizes without a change in the order of its sums.
class Summarizer {
 public:
  Summarizer() {
    min_.fill(INFINITY);
    max_.fill(-INFINITY);
  }

  void add(const float* values, int count) {
    int first = 0;
    for (; first + kWays <= count; first += kWays) {
#pragma omp simd
      for (int way = 0; way < kWays; ++way) add_to(way, values[first + way]);
    }
    for (; first < count; ++first) add_to(0, values[first]);
  }

  Summary total() const {
    Summary all;
    for (int way = 0; way < kWays; ++way) all.merge({min_[way], max_[way], sum_[way], squares_[way], count_[way]});
    return all;
  }

 private:
  static constexpr int kWays = 16;

  void add_to(int way, float value) {
    const bool finite = is_finite(value);
    const double wide = finite ? value : 0.0F;
    min_[way] = at_most(min_[way], finite ? value : INFINITY);
    max_[way] = at_least(max_[way], finite ? value : -INFINITY);
    sum_[way] += wide;
    squares_[way] += wide * wide;
    count_[way] += finite ? 1 : 0;
  }

  std::array<float, kWays> min_{};
  std::array<float, kWays> max_{};
  std::array<double, kWays> sum_{};
  std::array<double, kWays> squares_{};
  std::array<int, kWays> count_{};
};

/// Adds to `counts`. Neighbours go to different copies of the histogram, since they often share a bin, and
/// increments of one counter have to wait for each other.
void count_bins(const SlabView& slab, const Field& mask, Index slice, Range cells, const Binning binning,
                const WholeNumberTable<int>& table, std::uint64_t* counts) {
  constexpr int kCopies = 4;
  std::vector<std::uint32_t> own((binning.bins + std::size_t{1}) * kCopies);  // the last bin takes what is not counted
  for_kept_runs(slab, mask, slice, cells, [&](const float* values, int count) {
    std::array<int, kRun> places;
    if (table.find(values, count, places.data())) {
      const int* bins = table.entries();
#pragma GCC unroll 8
      for (unsigned i = 0; i < static_cast<unsigned>(count); ++i) ++own[bins[places[i]] * kCopies + i % kCopies];
      return;
    }
    for (int i = 0; i < count; ++i) {
      const int bin = binning.bin_of(values[i]);
      places[i] = (is_finite(values[i]) ? bin : binning.bins) * kCopies + i % kCopies;
    }
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) ++own[places[i]];
  });
  for (Index bin = 0; bin < binning.bins; ++bin) {
    const std::uint32_t* copies = &own[bin * kCopies];
    const std::uint64_t count = std::accumulate(copies, copies + kCopies, 0U);
    if (count != 0) std::atomic_ref(counts[bin]).fetch_add(count, std::memory_order_relaxed);
  }
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Context& context)
      : Device(context, std::make_unique<HostAllocator>()), thread_count_(context.threads) {}

  DeviceKind kind() const override { return DeviceKind::cpu; }
  std::string name() const override { return fmt::format("cpu ({})", count_of(thread_count_, "thread")); }
  void attach_thread() override {}
  void synchronize() override {}

  void stream_in(void* to, std::size_t bytes, const Producer& produce) override {
    produce(0, {static_cast<std::byte*>(to), bytes});
  }
  void stream_out(const void* from, std::size_t bytes, const Consumer& consume) override {
    consume(0, {static_cast<const std::byte*>(from), bytes});
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  Index apply(SlabView slab, const ops::Any& op) override {
    const Parts parts(slab.extent);
    std::atomic<Index> flagged = 0;
    const auto apply_chosen = [&]<class Op>(const Op& chosen) {
      if (const std::optional<Index> across = apply_across(slab, chosen, threads())) {
        flagged = *across;
        return;
      }
      constexpr bool kIsLong = ops::Summing<Op>;
      const auto& prepared = prepare(chosen, slab.extent.voxels());
      threads().for_each(parts.count, [&](Index part) {
        // A sum over many terms can take minutes, so its parts are safe points.
        if (kIsLong) stop().check();
        vectorized([&](auto /*bytes*/) {
          flagged += apply_to_lines(slab, prepared, parts.slice_of(part), parts.lines_of(part));
        });
      });
    };
    std::visit(apply_chosen, op);
    return flagged;
  }

  std::vector<Summary> summarize(SlabView slab, Field mask) override {
    const Parts parts(slab.extent);
    std::vector<Summary> of_parts(parts.count);
    threads().for_each(parts.count, [&](Index part) {
      vectorized([&](auto /*bytes*/) {
        Summarizer summarizer;
        for_kept_runs(slab, mask, parts.slice_of(part), parts.cells_of(part),
                      [&](const float* values, int count) { summarizer.add(values, count); });
        of_parts[part] = summarizer.total();
      });
    });
    std::vector<Summary> of_slices(slab.extent.slices);
    for (Index part = 0; part < parts.count; ++part) of_slices[parts.slice_of(part)].merge(of_parts[part]);
    return of_slices;
  }

  std::vector<std::uint64_t> histogram(SlabView slab, Field mask, std::span<const Binning> binnings) override {
    const Parts parts(slab.extent);
    std::vector<std::uint64_t> counts(binnings.size() * binnings[0].bins);
    WholeNumberTable<int> table;
    if (binnings.size() == 1)
      table = {binnings[0], slab.extent.voxels(), [&](float value) { return binnings[0].bin_of(value); }};
    threads().for_each(parts.count, [&](Index part) {
      const Index map = binnings.size() > 1 ? parts.slice_of(part) : 0;
      vectorized([&](auto /*bytes*/) {
        count_bins(slab, mask, parts.slice_of(part), parts.cells_of(part), binnings[map], table,
                   &counts[map * binnings[0].bins]);
      });
    });
    return counts;
  }

  std::vector<std::uint64_t> count_digits(SlabView slab, Field mask, const Digits& digits) override {
    return cpu::count_digits(slab, mask, digits, threads());
  }

  void count_tiles(SlabView slab, Field mask, const Tiling& tiling, std::uint64_t* counts) override {
    cpu::count_tiles(slab, mask, tiling, counts, threads());
  }

  void convolve(const Convolution& convolution) override { cpu::convolve(*this, convolution); }
  void transform(const LineTransform& lines) override { transform_lines(*this, lines); }

  std::unique_ptr<Projector> make_projector(const ProjectorSetup& setup) override {
    if (setup.scan.beam == Beam::cone) return make_cone_projector(*this, setup);
    return make_planar_projector(*this, setup);
  }

  std::unique_ptr<PatchProjector> make_patch_projector(const ProjectorSetup& setup) override {
    return make_cone_patch_projector(*this, setup);
  }

 private:
  int thread_count_;
};

}  // namespace

std::unique_ptr<Device> open_device(Context context) { return std::make_unique<CpuDevice>(context); }

}  // namespace tomobatch::cpu
