#pragma once

#include <algorithm>
#include <array>

#include "cpu/blocks.hpp"
#include "cpu/gather.hpp"
#include "cpu/vectorize.hpp"

// A *sweep* adds kDepth lines or views to a block's sums. Quads take their turns in the order of the places where they
// meet the operand, so that a row comes into the L1 cache once and serves all its cells before it leaves.
namespace tomobatch::cpu {

constexpr int kBlockQuads = kBlockCells / kQuadCells;
constexpr int kPlaces = 2 * kBlockSide;
constexpr int kNowhere = kPlaces;  // the place of a quad that takes nothing

/// Where a block meets the lines or views of one sweep. Places and rows decide speed, but not results.
struct Footprint {
  std::array<int, kBlockQuads> places{};
  std::array<int, kDepth> first_rows{};
  int depth = 0;   // lines or views
  int length = 0;  // the most rows of one line or view
};

/// The first cell of each quad that has a place, in the order of the places.
struct Turns {
  explicit Turns(const Footprint& footprint);

  std::array<int, kBlockQuads + 1> first_cells{};  // then those without a place, and one to look ahead to
  int count;
};

/// Calls `make_taps(run)` to fill in the taps for a run's cells. Meanwhile the `next` sweep's rows come from memory.
template <class MakeTaps>
void sweep(const Footprint& footprint, const Footprint& next, const Operand& operand, int to_second, float* sums,
           const MakeTaps& make_taps) {
  constexpr int kRunQuads = Run::kCells / kQuadCells;
  constexpr int kMostRowsToFetch = 2;  // views far apart leave most of a long footprint unused
  const Turns turns(footprint);
  if (turns.count == 0) return;
  const int pace = std::min(ceil_div(next.length, ceil_div(turns.count, kRunQuads)), kMostRowsToFetch);
  Run run;
  run.depth = footprint.depth;
  run.to_second = to_second;
  for (int turn = 0, fetched = 0; turn < turns.count; turn += kRunQuads, fetched += run.rows_to_fetch) {
    run.count = std::min(kRunQuads, turns.count - turn) * kQuadCells;
    run.rows_to_fetch = std::min(pace, next.length - fetched);
    vectorized([&run, &make_taps, quads = &turns.first_cells[turn], rows = next.first_rows.data(),
                offset = fetched * to_second](auto /*bytes*/) {
      for (int quad = 0; quad <= kRunQuads; ++quad) {
        const int first = quads[quad];
        for (int i = 0; i < kQuadCells; ++i) run.cells[quad * kQuadCells + i] = first + i;
      }
#pragma omp simd
      for (int i = 0; i < kDepth; ++i) run.first_to_fetch[i] = rows[i] + offset;
      make_taps(run);
    });
    gather(sums, operand.values, operand.lanes, run);
  }
}

}  // namespace tomobatch::cpu
