#pragma once

#include "cpu/gather.hpp"
#include "geometry/scan.hpp"

// Projects one block of rays or voxels, whose sums stay in the L2 cache.
namespace tomobatch::cpu {

constexpr int kBlockSide = 32;
constexpr int kBlockCells = kBlockSide * kBlockSide;

/// Voxels, with x as their column and y as their line, or rays, with a line for each view.
struct Block {
  int first_column;
  int first_line;
  int columns;
  int lines;

  /// A *cell* is a row of the block's sums. Its column and line count from the block's corner.
  static int cell(int column, int line) { return line * kBlockSide + column; }
  static int column_of(unsigned cell) { return static_cast<int>(cell % kBlockSide); }
  static int line_of(unsigned cell) { return static_cast<int>(cell / kBlockSide); }
};

/// An operand's rows, framed by zeros so that taps need no bounds checks.
class Frame {
 public:
  static constexpr int kBorder = 2;

  Frame(Index columns, Index lines) : pitch_(static_cast<int>(columns + 2 * Index{kBorder}) | 1), lines_(lines) {}

  int pitch() const { return pitch_; }  // odd, so that a column of rows spreads over the cache's sets
  Index rows() const { return pitch_ * (lines_ + 2 * Index{kBorder}); }
  int row(int column, int line) const { return (line + kBorder) * pitch_ + column + kBorder; }

 private:
  int pitch_;
  Index lines_;
};

struct Operand {
  Frame frame;
  float* values;
  int lanes;

  float* at(int column, int line) const { return values + Index{frame.row(column, line)} * lanes; }
};

/// Adds each ray's samples of the volume to `sums`.
void sum_rays(const Scan& scan, const Subset& subset, const Block& block, const Operand& volume, float* sums);
/// Adds each voxel's share of the rays to `sums`.
void sum_voxels(const Scan& scan, Weighing weighing, const Subset& subset, const Block& block, const Operand& rays,
                float* sums);

}  // namespace tomobatch::cpu
