// The layered cone-beam projector on the CPU. All layers of a voxel or a column lie together, so a fan is a few
// operations on long vectors.
#include "cpu/layer_kernels.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/fan_terms.hpp"
#include "cpu/transpose.hpp"
#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

using layers::Batch;
using layers::CubicTaps;
using layers::Line;
using layers::Span;
using layers::Strip;
using layers::StripVoxels;

constexpr int kBundle = kFanBundle;
// Views or planes that a task takes, which read nearly the same cells.
constexpr int kAbreast = 4;

int depth_of(const Batch& batch) { return round_up(batch.layers.count, kPerCacheLine); }
Span bundle_at(Index place, int count) { return Span{static_cast<int>(place) * kBundle, kBundle}.within({0, count}); }

/// Zeros that start on a cache line.
class Scratch {
 public:
  explicit Scratch(Index count) : lines_(ceil_div<Index>(count, kPerCacheLine)) {}
  float* data() { return reinterpret_cast<float*>(lines_.data()); }
  float& operator[](Index place) { return data()[place]; }

 private:
  struct alignas(64) CacheLine {
    float values[kPerCacheLine];
  };
  std::vector<CacheLine> lines_;
};

float* voxel_cell(const Batch& batch, int group, int plane, int side) {
  const Strip& strip = batch.voxels.strip;
  const Index line = Index{group - batch.groups.first} * strip.planes.count + plane - strip.planes.first;
  return batch.voxel_layers + (line * (strip.sides | 1) + side) * depth_of(batch);  // odd, to use all the cache's sets
}

float* ray_cell(const Batch& batch, int view, int column) {
  return batch.ray_layers + (Index{view - batch.views.first} * batch.rays.columns + column) * depth_of(batch);
}

void shear(const Batch& batch, int group, int plane) {
  const StripVoxels& voxels = batch.voxels;
  const Line heights = batch.of_strip().heights(batch.all_groups[group], plane);
  for (int first = 0; first < depth_of(batch); first += kPerCacheLine) {
    const float* lines[kPerCacheLine][4];
    float weights[kPerCacheLine][4];
    for (int i = 0; i < kPerCacheLine; ++i) {
      const CubicTaps taps(heights.at(batch.layers.first + first + i));
      for (int tap = 0; tap < 4; ++tap) {
        const bool exists = voxels.slices.has(taps.first + tap);
        lines[i][tap] = voxels.line(plane, exists ? taps.first + tap : voxels.slices.first);
        weights[i][tap] = exists ? taps.weights[tap] : 0;
      }
    }
    for (int next = 0; next < voxels.strip.sides; next += kBundle) {
      const int left = std::min(next, voxels.strip.sides - kBundle);
      float tile[kPerCacheLine][kBundle];
      for (int i = 0; i < kPerCacheLine; ++i) {
#pragma omp simd
        for (int side = 0; side < kBundle; ++side) {
          tile[i][side] = weights[i][0] * lines[i][0][left + side] + weights[i][1] * lines[i][1][left + side] +
                          weights[i][2] * lines[i][2][left + side] + weights[i][3] * lines[i][3][left + side];
        }
      }
      for (int side = 0; side < kBundle; ++side) {
        float* cell = voxel_cell(batch, group, plane, left + side) + first;
        for (int i = 0; i < kPerCacheLine; ++i) cell[i] = tile[i][side];
      }
    }
  }
}

/// The cubic weights of a bundle's rays in one row. Those whose first layer is not among `firsts` have none.
struct RowTaps {
  int places[kBundle];  // of the first layer, from that of `firsts`
  float weights[4][kBundle];

  RowTaps(const Line (&positions)[kBundle], int row, Span firsts) {
#pragma omp simd
    for (int i = 0; i < kBundle; ++i) {
      const CubicTaps taps(positions[i].at(row));
      const bool exists = firsts.has(taps.first);
      places[i] = exists ? taps.first - firsts.first : 0;
#pragma GCC unroll 4
      for (int tap = 0; tap < 4; ++tap) weights[tap][i] = exists ? taps.weights[tap] : 0;
    }
  }
};

/// Where a bundle's rays lie among the layers, and the rows of those whose first layer may be among `firsts`.
Range rows_of(const Batch& batch, int view, Span columns, Span firsts, Line (&positions)[kBundle]) {
  Range rows;
  for (int i = 0; i < kBundle; ++i) {
    positions[i] = batch.of_strip().of_rows(batch.all_views[view], columns.first + std::min(i, columns.count - 1));
    const Span own = positions[i].between(firsts.first + 1, firsts.end() + 1, batch.rays.rows);
    rows = hull(rows, {own.first, own.count});
  }
  return rows;
}

void add_rows(const Batch& batch, int view, Span columns, const float* sums) {
  const int depth = depth_of(batch);
  const Span firsts{batch.layers.first, batch.layers.count - 3};
  Line positions[kBundle];
  const Range rows = rows_of(batch, view, columns, firsts, positions);
  float* rays = batch.rays.column(view, columns.first) + (rows.first - batch.rays.rows.first) * batch.rays.row_stride;
  for (Index row = rows.first; row < rows.end(); ++row, rays += batch.rays.row_stride) {
    __builtin_prefetch(rays + 8 * batch.rays.row_stride);
    const RowTaps taps(positions, static_cast<int>(row), firsts);
    float found[kBundle][4];
    for (int i = 0; i < kBundle; ++i) std::memcpy(found[i], sums + Index{i} * depth + taps.places[i], sizeof(found[i]));
    float added[kBundle];
#pragma omp simd
    for (int i = 0; i < kBundle; ++i) {
      added[i] = taps.weights[0][i] * found[i][0] + taps.weights[1][i] * found[i][1] +
                 taps.weights[2][i] * found[i][2] + taps.weights[3][i] * found[i][3];
    }
    for (int i = 0; i < columns.count; ++i) rays[i] += added[i];
  }
}

void project_bundle(const Batch& batch, std::span<const int> views, Span columns) {
  const Strip& strip = batch.voxels.strip;
  const Index depth = depth_of(batch);
  FanTerms terms(std::ssize(views), strip.planes.count, depth_of(batch));
  for (const int view : views) {
    const LayerView own = batch.all_views[view];
    const auto rays = [&](int i) {
      return layers::Column(own, static_cast<float>(at_most(columns.first + i, columns.end() - 1)));
    };
    for (int plane = strip.planes.first; plane < strip.planes.end(); ++plane) {
      terms.add(
          voxel_cell(batch, own.group, plane, 0), strip.sides,
          [&](int i) { return layers::sides_near(rays(i), plane, strip.sides); },
          [&](int i, int side) { return rays(i).weight(side, plane); });
    }
    terms.end_bundle();
  }
  if (terms.is_empty()) return;
  Scratch sums(std::ssize(views) * kBundle * depth);
  terms.sum_into(sums.data());
  for (Index i = 0; i < std::ssize(views); ++i) add_rows(batch, views[i], columns, &sums[i * kBundle * depth]);
}

void interpolate_rows(const Batch& batch, int view, Span columns) {
  for (int column = columns.first; column < columns.end(); ++column) {
    const Line places = batch.of_strip().of_rows(batch.all_views[view], column).inverse();
    const float* rays = batch.rays.column(view, column);
    float* cell = ray_cell(batch, view, column);
    for (int i = 0; i < depth_of(batch); ++i) {
      cell[i] = layers::interpolated_rows(places, batch.layers.first + i, batch.rays.rows, [&](int row) {
        return rays[(row - batch.rays.rows.first) * batch.rays.row_stride];
      });
    }
  }
}

/// The transpose of the rows' step.
void spread_rows(const Batch& batch, int view, Span columns) {
  const int depth = depth_of(batch);
  const Span firsts{batch.layers.first - 3, depth + 3};
  Line positions[kBundle];
  const Range rows = rows_of(batch, view, columns, firsts, positions);
  // A ray's four terms go to its first layer, and are moved to their own afterwards.
  Scratch terms(Index{4} * kBundle * firsts.count);
  const float* rays =
      batch.rays.column(view, columns.first) + (rows.first - batch.rays.rows.first) * batch.rays.row_stride;
  for (Index row = rows.first; row < rows.end(); ++row, rays += batch.rays.row_stride) {
    __builtin_prefetch(rays + 8 * batch.rays.row_stride);
    const RowTaps taps(positions, static_cast<int>(row), firsts);
    float values[kBundle] = {};
    std::copy_n(rays, columns.count, values);
    VectorOf<16>::Type own[kBundle];
#pragma omp simd
    for (int i = 0; i < kBundle; ++i) {
#pragma GCC unroll 4
      for (int tap = 0; tap < 4; ++tap) reinterpret_cast<float*>(own)[4 * i + tap] = taps.weights[tap][i] * values[i];
    }
    for (int i = 0; i < kBundle; ++i)
      reinterpret_cast<VectorOf<16>::Type*>(terms.data())[i * firsts.count + taps.places[i]] += own[i];
  }
  for (int i = 0; i < columns.count; ++i) {
    const float* own = &terms[Index{4} * i * firsts.count];
    float* cell = ray_cell(batch, view, columns.first + i);
#pragma omp simd
    for (Index k = 0; k < depth; ++k) cell[k] = own[4 * k + 3] + own[4 * k + 6] + own[4 * k + 9] + own[4 * k + 12];
  }
}

/// The transpose of the shear, from sums that lie as [layer][side].
template <bool kInterpolates>
void shear_back(const Batch& batch, int group, int plane, Span sides, const float* sums) {
  const Line heights = batch.of_strip().heights(batch.all_groups[group], plane);
  const Span slices = batch.voxels.slices;
  const Span at_hand = batch.layers;
  for (int lowest = slices.first; lowest < slices.end(); lowest += kBundle) {
    constexpr int kTaps = layers::VoxelTaps::kCount;
    int places[kTaps][kBundle];
    float weights[kTaps][kBundle];
#pragma GCC ivdep
    for (int i = 0; i < kBundle; ++i) {
      const layers::VoxelTaps taps(heights, lowest + i, kInterpolates);
#pragma GCC unroll 5
      for (int tap = 0; tap < kTaps; ++tap) {
        const int layer = taps.first() + tap;
        const float weight = taps.weight(layer);
        places[tap][i] = at_hand.has(layer) ? (layer - at_hand.first) * kBundle : 0;
        weights[tap][i] = at_hand.has(layer) ? weight : 0;
      }
    }
    for (int i = 0; i < std::min(kBundle, slices.end() - lowest); ++i) {
      float* voxels = batch.voxels.line(plane, lowest + i) + sides.first;
      const auto add = [&](float* to, int count) {
#pragma GCC ivdep
        for (int side = 0; side < count; ++side) {
#pragma GCC unroll 5
          for (int tap = 0; tap < kTaps; ++tap) to[side] += weights[tap][i] * sums[places[tap][i] + side];
        }
      };
      if (batch.weights == nullptr) {
        sides.count == kBundle ? add(voxels, kBundle) : add(voxels, sides.count);
      } else if (!batch.is_finished(lowest + i)) {
        float own[kBundle] = {};
        add(own, kBundle);
        const float* of_voxels = batch.weights + (voxels - batch.voxels.values);
        for (int side = 0; side < sides.count; ++side) voxels[side] += of_voxels[side] * own[side];
      }
    }
  }
}

template <bool kInterpolates>
void back_project_bundle(const Batch& batch, int group, Span planes, Span sides) {
  const Span views = Span::of(batch.all_groups[group].range()).within(batch.views);
  const Index depth = depth_of(batch);
  FanTerms terms(planes.count, views.count, depth_of(batch));
  const int columns = batch.rays.columns;
  for (int plane = planes.first; plane < planes.end(); ++plane) {
    for (int view = views.first; view < views.end(); ++view) {
      const LayerView own = batch.all_views[view];
      const auto shadow = [&](int i) {
        return layers::Shadow<kInterpolates>(own, at_most(sides.first + i, sides.end() - 1), plane);
      };
      terms.add(
          ray_cell(batch, view, 0), columns, [&](int i) { return shadow(i).columns(columns); },
          [&](int i, int column) { return shadow(i).weight(column); });
    }
    terms.end_bundle();
  }
  Scratch sums(planes.count * depth * kBundle);
  Scratch turned(depth * kBundle);
  terms.sum_into(sums.data());
  for (int i = 0; i < planes.count; ++i) {
    transpose(&sums[i * depth * kBundle], depth, turned.data(), kBundle, depth_of(batch), kBundle);
    shear_back<kInterpolates>(batch, group, planes.first + i, sides, turned.data());
  }
}

class CpuLayerKernels final : public layers::Kernels {
 public:
  explicit CpuLayerKernels(Device& device) : device_(device) {}

  bool in_halves() const override { return false; }

  void load_strip(const StripVoxels& voxels, layers::BoxPlaces places, Field volume, Field mask) const override {
    for_strip(voxels, places, [&](int slice, Index cell, float& value) {
      value = mask.keeps(slice, cell) ? volume.at(slice, cell) : 0;
    });
  }

  void store_strip(const StripVoxels& voxels, layers::BoxPlaces places, const VoxelStep& step,
                   bool takes_step) const override {
    for_strip(voxels, places, [&](int slice, Index cell, float value) {
      float& own = step.volume[slice * places.cells + cell];
      own = takes_step ? step.updated(slice, cell, own, value) : value;
    });
  }

  void forward(const Batch& batch) const override {
    const Span planes = batch.voxels.strip.planes;
    for_pairs(batch.groups.count, planes.count,
              [&](int group, int plane) { shear(batch, batch.groups.first + group, planes.first + plane); });
    // Views at nearly the same angle read the same cells.
    std::vector<int> views(batch.views.count);
    std::iota(views.begin(), views.end(), batch.views.first);
    std::ranges::sort(views, {},
                      [&](int view) { return std::pair(batch.all_views[view].group, batch.all_views[view].side); });
    const std::vector<Range> runs = cut({0, batch.views.count}, kAbreast);
    for_pairs(ceil_div(batch.rays.columns, kBundle), static_cast<int>(runs.size()), [&](int bundle, int run) {
      project_bundle(batch, std::span(views).subspan(runs[run].first, runs[run].count),
                     bundle_at(bundle, batch.rays.columns));
    });
  }

  void backward(const Batch& batch, bool starts) const override {
    const Strip& strip = batch.voxels.strip;
    if (starts) device_.clear({batch.voxels.values, batch.voxels.extent()});
    for_pairs(batch.views.count, ceil_div(batch.rays.columns, kBundle), [&](int view, int bundle) {
      const Span columns = bundle_at(bundle, batch.rays.columns);
      batch.interpolates ? interpolate_rows(batch, batch.views.first + view, columns)
                         : spread_rows(batch, batch.views.first + view, columns);
    });
    for (int group = batch.groups.first; group < batch.groups.end(); ++group) {
      for_pairs(ceil_div(strip.sides, kBundle), ceil_div(strip.planes.count, kAbreast), [&](int bundle, int run) {
        const Span planes = Span{strip.planes.first + run * kAbreast, kAbreast}.within(strip.planes);
        const Span sides = bundle_at(bundle, strip.sides);
        batch.interpolates ? back_project_bundle<true>(batch, group, planes, sides)
                           : back_project_bundle<false>(batch, group, planes, sides);
      });
    }
  }

 private:
  /// Each call of `work(outer, inner)` is a safe point to stop at.
  template <class Work>
  void for_pairs(int outers, int inners, Work work) const {
    device_.threads().for_each(Index{outers} * inners, [&](Index index) {
      device_.stop().check();
      vectorized([&](auto /*bytes*/) { work(static_cast<int>(index / inners), static_cast<int>(index % inners)); });
    });
  }

  /// Calls `visit(slice from the first, cell in the box, the strip's value)`.
  template <class Visit>
  void for_strip(const StripVoxels& voxels, layers::BoxPlaces places, Visit visit) const {
    const Strip& strip = voxels.strip;
    device_.threads().for_each(voxels.slices.count, [&](Index slice) {
      for (int left = 0; left < strip.sides; left += kBundle) {
        for (int plane = strip.planes.first; plane < strip.planes.end(); ++plane) {
          float* line = voxels.line(plane, voxels.slices.first + static_cast<int>(slice));
          for (int side = left; side < std::min(left + kBundle, strip.sides); ++side)
            visit(static_cast<int>(slice), places.cell_of(strip, plane, side), line[side]);
        }
      }
    });
  }

  Device& device_;
};

}  // namespace

std::unique_ptr<layers::Kernels> make_layer_kernels(Device& device) {
  return std::make_unique<CpuLayerKernels>(device);
}

}  // namespace tomobatch::cpu
