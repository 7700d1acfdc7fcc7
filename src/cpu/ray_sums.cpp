// The forward projection of one block.
#include <algorithm>
#include <utility>

#include "cpu/blocks.hpp"
#include "cpu/sweep.hpp"

namespace tomobatch::cpu {
namespace {

/// The rays of a block that march through the grid's rows, or those that march through its columns.
class MarchingRays {
 public:
  MarchingRays(const Scan& scan, const Subset& subset, const Block& block, const Operand& volume, bool by_rows)
      : volume_(volume),
        end_((by_rows ? scan.nx : scan.ny) + 1),
        along_(by_rows ? 1 : volume.frame.pitch()),
        across_(by_rows ? volume.frame.pitch() : 1) {
    for (int line = 0; line < block.lines; ++line) {
      const View& view = subset.views[block.first_line + line];
      for (int column = 0; column < block.columns; ++column) {
        if (view.crosses_rows(block.first_column + column) != by_rows) continue;
        const RayPath path = view.path(block.first_column + column, by_rows);
        starts_[Block::cell(column, line)] = path.start + 1;
        slopes_[Block::cell(column, line)] = path.slope;
        lines_ = by_rows ? scan.ny : scan.nx;
      }
    }
  }

  void add_to(float* sums) const {
    Footprint next = footprint(0);
    for (int first_line = 0; first_line < lines_; first_line += kDepth) {
      const Footprint own = std::exchange(next, footprint(first_line + kDepth));
      Lines lines;
      for (int i = 0; i < kDepth; ++i) {
        lines.number[i] = static_cast<float>(first_line + i);
        lines.first_row[i] = first_row(first_line + i);
      }
      sweep(own, next, volume_, along_, sums, [&](Run& run) { make_taps(run, lines); });
    }
  }

 private:
  struct Lines {
    std::array<float, kDepth> number;
    std::array<int, kDepth> first_row;
  };

  static float position(float start, float slope, float line, float end) {
    return at_most(at_least(start + line * slope, 0.0F), end);
  }

  /// Lines past the last read the border.
  int first_row(int line) const { return volume_.frame.row(0, 0) + std::min(line, lines_) * across_ - along_; }

  void make_taps(Run& __restrict run, const Lines& lines) const {
    const int along = along_;
    const auto end = static_cast<float>(end_);
    for (int cell = 0; cell < Run::kCells; ++cell) {
      const float start = starts_[run.cells[cell]];
      const float slope = slopes_[run.cells[cell]];
      Taps& taps = run.taps[cell];
#pragma omp simd
      for (int i = 0; i < kDepth; ++i) {
        const float at = position(start, slope, lines.number[i], end);
        const int below = static_cast<int>(at);
        const float share = at - static_cast<float>(below);
        taps.row[i] = lines.first_row[i] + below * along;
        taps.first_weight[i] = 1 - share;
        taps.second_weight[i] = share;
      }
    }
  }

  Footprint footprint(int first_line) const {
    Footprint footprint;
    if (first_line >= lines_) return footprint;
    footprint.depth = std::min(kDepth, lines_ - first_line);
    vectorized([&](auto /*bytes*/) {
      const int last = end_;
      const auto end = static_cast<float>(last);
      std::array<int, kBlockCells> places;
      int least_from = last;
      int least_to = last;
      int most_from = 0;
      for (int cell = 0; cell < kBlockCells; ++cell) {
        const float from = position(starts_[cell], slopes_[cell], static_cast<float>(first_line), end);
        const float to = position(starts_[cell], slopes_[cell], static_cast<float>(first_line + kDepth - 1), end);
        const int miss = at_most(from + to, end - at_most(from, to)) > 0 ? 0 : 1;
        // A place is two voxels wide, and far ones wrap around.
        places[cell] = at_least(static_cast<int>(0.25F * (from + to)) & (kPlaces - 1), miss * kNowhere);
        least_from = at_most(least_from, static_cast<int>(from) + miss * last);
        least_to = at_most(least_to, static_cast<int>(to) + miss * last);
        most_from = at_least(most_from, static_cast<int>(from) - miss * last);
      }
      for (int quad = 0; quad < kBlockQuads; ++quad) {
        int place = kNowhere;
        for (int i = 0; i < kQuadCells; ++i) place = at_most(place, places[quad * kQuadCells + i]);
        footprint.places[quad] = place;
      }
      footprint.length = std::max(0, most_from + 2 - least_from);
      for (int i = 0; i < kDepth; ++i) {
        const int least = least_from + (least_to - least_from) * i / (kDepth - 1);
        footprint.first_rows[i] = first_row(first_line + i) + least * along_;
      }
    });
    return footprint;
  }

  // Positions along a line count from the border's last voxel, so that a conversion rounds them down. Cells without
  // a ray stay on that voxel.
  std::array<float, kBlockCells> starts_{};
  std::array<float, kBlockCells> slopes_{};
  const Operand& volume_;
  int lines_ = 0;  // none without rays
  int end_;        // the position of the border behind a line
  int along_;      // rows from voxel to voxel
  int across_;
};

}  // namespace

void sum_rays(const Scan& scan, const Subset& subset, const Block& block, const Operand& volume, float* sums) {
  for (const bool by_rows : {true, false}) MarchingRays(scan, subset, block, volume, by_rows).add_to(sums);
}

}  // namespace tomobatch::cpu
