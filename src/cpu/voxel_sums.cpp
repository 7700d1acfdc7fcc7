// The back projection of one block.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/blocks.hpp"
#include "cpu/sweep.hpp"

namespace tomobatch::cpu {
namespace {

/// The next kDepth views whose detector sees a block, with the block's first voxel as their origin.
struct ViewGroup {
  struct Member {
    View view;
    int column_0_row;  // of the operand
    int first_column;  // of the block's shadow, which may reach past the detector
  };

  std::array<Member, kDepth> members{};
  int count = 0;
  int next_view;  // where the following group starts to look
  int columns;
  int rounds = 0;  // pairs of columns that a voxel can reach
  Footprint footprint;

  ViewGroup(const Scan& scan, Weighing weighing, const Subset& subset, int first_view, const Block& block,
            const Frame& frame)
      : next_view(first_view), columns(scan.columns) {
    const double right = block.columns - 1;
    const double bottom = block.lines - 1;
    for (; count < kDepth && next_view < std::ssize(subset.views); ++next_view) {
      const View view = subset.views[next_view].from(block.first_column, block.first_line, 0);
      const Interval<double> shadow =
          with_weighing(weighing, [&](auto kind) { return view.shadow<kind.value>(0, 0, right, bottom); });
      if (shadow.high <= 0 || shadow.low >= columns - 1) continue;
      const double low = std::max<double>(shadow.low, 0);
      const double high = std::min<double>(shadow.high, columns);
      const int column_0_row = frame.row(0, next_view);
      footprint.first_rows[count] = column_0_row + static_cast<int>(low);
      members[count++] = {view, column_0_row, static_cast<int>(std::max(shadow.low, -1e9))};
      footprint.length = std::max(footprint.length, static_cast<int>(high - low) + 2);

      const double widest = std::max(view.half_width(low), view.half_width(high));
      const double finest =
          -std::max({view.step(0, 0), view.step(right, 0), view.step(0, bottom), view.step(right, bottom)});
      const double reach = weighing == Weighing::interpolated ? 1 : widest / finest;
      rounds = std::max({rounds, 1, static_cast<int>(std::ceil(reach - 1e-6))});
    }
    footprint.depth = count;
    if (count > 0) place_quads(members[count / 2], block);
  }

  /// From the column below a voxel to the first of a round's pair.
  int shift(int round) const { return 2 * round - (rounds - 1); }

 private:
  /// Counts voxels across the rays of one view, which stands for all.
  void place_quads(const Member& member, const Block& block) {
    const double column = std::max(member.first_column, 0);
    const auto per_x = static_cast<float>(member.view.normal_x(column) / member.view.half_width(column));
    const auto per_y = static_cast<float>(member.view.normal_y(column) / member.view.half_width(column));
    const float corner = 0.5F - (std::min(per_x, 0.0F) + std::min(per_y, 0.0F)) * (kBlockSide - 1);
    vectorized([=, places = footprint.places.data()](auto /*bytes*/) {
#pragma omp simd
      for (int quad = 0; quad < kBlockQuads; ++quad) {
        const int x = Block::column_of(quad * kQuadCells);
        const int y = Block::line_of(quad * kQuadCells);
        const int place = static_cast<int>(corner + per_x * static_cast<float>(x) + per_y * static_cast<float>(y));
        places[quad] = at_most(block.columns - x, block.lines - y) > 0 ? place : kNowhere;
      }
    });
  }
};

/// Makes one round's taps in parallel beam, where weights are linear in a voxel's share of the way between columns.
/// A tap without a view reads nothing but the border.
class ParallelTaps {
 public:
  ParallelTaps(const ViewGroup& group, int round) {
    const int shift = group.shift(round);
    const double pitch = -group.members[0].view.dc;
    first_slope_ = static_cast<float>(shift > 0 ? pitch : -pitch);
    second_slope_ = static_cast<float>(shift >= 0 ? pitch : -pitch);
    for (int i = 0; i < group.count; ++i) {
      const auto& [view, column_0_row, first_column] = group.members[i];
      const int origin = first_column - 1;  // before every voxel, so that a conversion rounds down
      per_x_[i] = static_cast<float>(view.a / pitch);
      per_y_[i] = static_cast<float>(view.b / pitch);
      corner_[i] = static_cast<float>(view.c / pitch - origin);
      first_weight_[i] = static_cast<float>(view.half_width(0) - pitch * std::abs(shift));
      second_weight_[i] = static_cast<float>(view.half_width(0) - pitch * std::abs(shift + 1));
      origin_row_[i] = column_0_row + origin + shift;
      least_row_[i] = column_0_row - Frame::kBorder;
      most_row_[i] = column_0_row + group.columns;
    }
  }

  void make(Taps& taps, float x, float y) const {
#pragma omp simd
    for (int i = 0; i < kDepth; ++i) {
      const float position = corner_[i] + per_y_[i] * y + per_x_[i] * x;
      const int below = static_cast<int>(position);
      const float share = position - static_cast<float>(below);
      taps.row[i] = at_most(at_least(origin_row_[i] + below, least_row_[i]), most_row_[i]);
      taps.first_weight[i] = at_least(first_weight_[i] + share * first_slope_, 0.0F);
      taps.second_weight[i] = at_least(second_weight_[i] + share * second_slope_, 0.0F);
    }
  }

 private:
  alignas(64) std::array<float, kDepth> per_x_{}, per_y_{}, corner_{};  // columns from the origin
  std::array<float, kDepth> first_weight_{}, second_weight_{};          // of a voxel right on a column
  std::array<int, kDepth> origin_row_{}, least_row_{}, most_row_{};
  float first_slope_;
  float second_slope_;
};

/// The same in fan beam, and for FBP in either.
template <bool kInterpolates>
class FanTaps {
 public:
  FanTaps(const ViewGroup& group, int round) : shift_(static_cast<float>(group.shift(round))) {
    dc_.fill(-1);
    for (int i = 0; i < group.count; ++i) {
      const auto& [view, column_0_row, first_column] = group.members[i];
      const int origin = std::max(first_column, 0);
      const BasicView<float> local = view.from(0, 0, origin).rounded();
      a_[i] = local.a, b_[i] = local.b, c_[i] = local.c, da_[i] = local.da, db_[i] = local.db, dc_[i] = local.dc;
      origin_row_[i] = column_0_row + origin;
      least_column_[i] = static_cast<float>(-Frame::kBorder - origin);
      most_column_[i] = static_cast<float>(group.columns - origin);
    }
  }

  void make(Taps& taps, float x, float y) const {
#pragma omp simd
    for (int i = 0; i < kDepth; ++i) make_tap(taps, i, x, y);
  }

 private:
  void make_tap(Taps& taps, int i, float x, float y) const {
    const BasicView<float> view{a_[i], b_[i], c_[i], da_[i], db_[i], dc_[i]};
    const float offset = view.offset(x, y);
    const float step = view.step(x, y);
    const float per_step = 1 / step;
    const float position = kInterpolates ? -offset * per_step : -offset / step;
    const float column = at_most(at_least(std::floor(position) + shift_, least_column_[i]), most_column_[i]);
    taps.row[i] = origin_row_[i] + static_cast<int>(column);
    if constexpr (kInterpolates) {
      taps.second_weight[i] = per_step * per_step * (position - column);
      taps.first_weight[i] = per_step * per_step - taps.second_weight[i];
    } else {
      const float v = offset + column * step;
      taps.first_weight[i] = at_least(view.half_width(column) - std::abs(v), 0.0F);
      taps.second_weight[i] = at_least(view.half_width(column + 1) - std::abs(v + step), 0.0F);
    }
  }

  alignas(64) std::array<float, kDepth> a_{}, b_{}, c_{}, da_{}, db_{}, dc_{};
  std::array<float, kDepth> least_column_{}, most_column_{};  // the range of a tap's first column, from the origin
  std::array<int, kDepth> origin_row_{};
  float shift_;
};

template <class BeamTaps>
void make_taps(Run& __restrict run, const BeamTaps& beam, const Block& block) {
  std::array<float, Run::kCells> xs;
  std::array<float, Run::kCells> ys;
#pragma omp simd
  for (int i = 0; i < Run::kCells; ++i) {
    // Cells past the block's edge could lie behind a fan's source.
    xs[i] = static_cast<float>(at_most(Block::column_of(run.cells[i]), block.columns - 1));
    ys[i] = static_cast<float>(at_most(Block::line_of(run.cells[i]), block.lines - 1));
  }
  for (int i = 0; i < Run::kCells; ++i) beam.make(run.taps[i], xs[i], ys[i]);
}

template <Weighing kWeighing>
void add_views(const Scan& scan, const Subset& subset, const Block& block, const Operand& rays, float* sums) {
  using BeamTaps =
      std::conditional_t<kWeighing == Weighing::parallel, ParallelTaps, FanTaps<kWeighing == Weighing::interpolated>>;
  ViewGroup next(scan, kWeighing, subset, 0, block, rays.frame);
  while (next.count > 0) {
    const ViewGroup group = std::exchange(next, {scan, kWeighing, subset, next.next_view, block, rays.frame});
    for (int round = 0; round < group.rounds; ++round) {
      const BeamTaps beam(group, round);
      sweep(group.footprint, next.footprint, rays, 1, sums, [&](Run& run) { make_taps(run, beam, block); });
    }
  }
}

}  // namespace

void sum_voxels(const Scan& scan, Weighing weighing, const Subset& subset, const Block& block, const Operand& rays,
                float* sums) {
  with_weighing(weighing, [&](auto kind) { add_views<kind.value>(scan, subset, block, rays, sums); });
}

}  // namespace tomobatch::cpu
