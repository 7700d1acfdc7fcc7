#include "cpu/blocks.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

constexpr int kRunLength = 8;  // a *run* is the part of a strip whose taps are made together
constexpr int kRunCells = kRunLength * kStripWidth;
using RunTaps = std::array<Taps, kRunCells>;

/// Calls `visit(across, along)` with the first cell of each run that reaches into the block.
template <class Visit>
void for_each_run(const Block& block, Visit visit) {
  for (int across = 0; across < block.width; across += kStripWidth) {
    for (int along = 0; along < block.length; along += kRunLength) visit(across, along);
  }
}

struct MarchingRay {
  float start;
  float slope;
  int length;  // of a line
  int lines;
  int along;  // rows from voxel to voxel
  int across;
};

MarchingRay marching_ray(const Scan& scan, const View& view, int column, const Frame& frame) {
  const bool by_rows = view.crosses_rows(column);
  const RayPath path = view.path(column, by_rows);
  return by_rows ? MarchingRay{path.start, path.slope, scan.nx, scan.ny, 1, frame.pitch()}
                 : MarchingRay{path.start, path.slope, scan.ny, scan.nx, frame.pitch(), 1};
}

bool misses_lines(const MarchingRay& ray, int first_line) {
  const float from = ray.start + static_cast<float>(first_line) * ray.slope;
  const float to = ray.start + static_cast<float>(first_line + kDepth - 1) * ray.slope;
  return first_line >= ray.lines || std::max(from, to) <= -1 || std::min(from, to) >= static_cast<float>(ray.length);
}

void make_ray_taps(Taps& taps, const MarchingRay ray, int first_line, int origin) {
  taps.to_second = ray.along;
#pragma omp simd
  for (int i = 0; i < kDepth; ++i) {
    // Counted from the border's last voxel, so that the conversion rounds down.
    const float position = (ray.start + 1) + static_cast<float>(first_line + i) * ray.slope;
    const float clamped = at_most(at_least(position, 0.0F), static_cast<float>(ray.length + 1));
    const int below = static_cast<int>(clamped);
    taps.row[i] = origin + at_most(first_line + i, ray.lines) * ray.across + (below - 1) * ray.along;
    taps.second_weight[i] = clamped - static_cast<float>(below);
    taps.first_weight[i] = 1 - taps.second_weight[i];
  }
}

/// kDepth views as seen from a block's first voxel, arranged for vector instructions.
struct ViewGroup {
  std::array<float, kDepth> a, b, c, da, db, dc;
  std::array<float, kDepth> least_column;  // the range of a tap's first column, from the view's own origin
  std::array<float, kDepth> most_column;
  std::array<int, kDepth> origin_row;
  int rounds = 1;  // pairs of columns that a voxel can reach

  ViewGroup(const Scan& scan, const Subset& subset, int first_view, const Block& block, const Frame& frame) {
    const int count = static_cast<int>(subset.views.size());
    for (int i = 0; i < kDepth; ++i) {
      const int line = std::min(first_view + i, count - 1);
      const View view = subset.views[line].from(block.first_across, block.first_along, 0);
      const int origin = static_cast<int>(std::clamp<double>(view.column_of(0, 0), 0, scan.columns));
      const BasicView<float> local = view.from(0, 0, origin).rounded();
      a[i] = local.a, b[i] = local.b, c[i] = local.c, da[i] = local.da, db[i] = local.db, dc[i] = local.dc;
      origin_row[i] = frame.row(origin, line);
      least_column[i] = static_cast<float>(-Frame::kBorder - origin);
      // A place past the last view reads nothing but the border.
      most_column[i] = first_view + i < count ? static_cast<float>(scan.columns - origin) : least_column[i];

      const double right = block.width - 1;
      const double bottom = block.length - 1;
      const Interval<double> shadow =
          scan.beam == Beam::fan ? view.shadow<true>(0, 0, right, bottom) : Interval<double>{};
      const double widest = std::max(view.half_width(std::clamp<double>(shadow.low, 0, scan.columns)),
                                     view.half_width(std::clamp<double>(shadow.high, 0, scan.columns)));
      const double finest =
          -std::max({view.step(0, 0), view.step(right, 0), view.step(0, bottom), view.step(right, bottom)});
      rounds = std::max(rounds, static_cast<int>(std::ceil(widest / finest - 1e-6)));
    }
  }

  template <bool kFan>
  void make_taps(Taps& taps, float x, float y, int round) const {
    taps.to_second = 1;
    const auto shift = static_cast<float>(2 * round - (rounds - 1));
#pragma omp simd
    for (int i = 0; i < kDepth; ++i) {
      const BasicView<float> view{a[i], b[i], c[i], kFan ? da[i] : 0, kFan ? db[i] : 0, dc[i]};
      const float offset = view.offset(x, y);
      const float step = kFan ? view.step(x, y) : view.dc;
      const float column = at_most(at_least(std::floor(-offset / step) + shift, least_column[i]), most_column[i]);
      const float width = at_least(std::abs(view.a), std::abs(view.b));
      const float v = offset + column * step;
      taps.row[i] = origin_row[i] + static_cast<int>(column);
      taps.first_weight[i] = at_least((kFan ? view.half_width(column) : width) - std::abs(v), 0.0F);
      taps.second_weight[i] = at_least((kFan ? view.half_width(column + 1) : width) - std::abs(v + step), 0.0F);
    }
  }
};

template <bool kFan>
void add_view_group(const ViewGroup& views, const Block& block, const Operand& rays, float* sums) {
  RunTaps taps;
  for_each_run(block, [&](int across, int along) {
    for (int round = 0; round < views.rounds; ++round) {
      vectorized([&](auto /*bytes*/) {
        for (int cell = 0; cell < kRunCells; ++cell) {
          const int x = std::min(across + cell % kStripWidth, block.width - 1);
          const int y = std::min(along + cell / kStripWidth, block.length - 1);
          views.make_taps<kFan>(taps[cell], static_cast<float>(x), static_cast<float>(y), round);
        }
      });
      gather(sums + Index{Block::place(across, along)} * rays.lanes, rays.values, taps.data(), kRunCells, rays.lanes);
    }
  });
}

}  // namespace

void sum_rays(const Scan& scan, const Subset& subset, const Block& block, const Operand& volume, float* sums) {
  std::array<MarchingRay, kBlockCells> rays{};  // those past the block's edge have no lines
  for (int view = 0; view < block.width; ++view) {
    for (int column = 0; column < block.length; ++column) {
      rays[Block::place(view, column)] =
          marching_ray(scan, subset.views[block.first_across + view], block.first_along + column, volume.frame);
    }
  }
  RunTaps taps;
  const int origin = volume.frame.row(0, 0);
  for (int line = 0; line < std::max(scan.nx, scan.ny); line += kDepth) {
    for_each_run(block, [&](int across, int along) {
      const MarchingRay* run = &rays[Block::place(across, along)];
      if (std::all_of(run, run + kRunCells, [&](const MarchingRay& ray) { return misses_lines(ray, line); })) return;
      vectorized([&](auto /*bytes*/) {
        for (int cell = 0; cell < kRunCells; ++cell) make_ray_taps(taps[cell], run[cell], line, origin);
      });
      gather(sums + Index{Block::place(across, along)} * volume.lanes, volume.values, taps.data(), kRunCells,
             volume.lanes);
    });
  }
}

void sum_voxels(const Scan& scan, const Subset& subset, const Block& block, const Operand& rays, float* sums) {
  for (int first = 0; first < std::ssize(subset.views); first += kDepth) {
    const ViewGroup views(scan, subset, first, block, rays.frame);
    if (scan.beam == Beam::fan) {
      add_view_group<true>(views, block, rays, sums);
    } else {
      add_view_group<false>(views, block, rays, sums);
    }
  }
}

}  // namespace tomobatch::cpu
