#include "cpu/transpose.hpp"

#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

using Vector = VectorOf<kTransposedSide * sizeof(float)>::Type;

/// Each step is one shuffle instruction a vector.
void transpose_square(const float* from, Index from_pitch, float* to, Index to_pitch) {
  Vector pairs[kTransposedSide];
  for (int i = 0; i < kTransposedSide; i += 2) {
    const Vector a = *reinterpret_cast<const Vector*>(from + i * from_pitch);
    const Vector b = *reinterpret_cast<const Vector*>(from + (i + 1) * from_pitch);
    pairs[i] = Vector{a[0], b[0], a[1], b[1], a[4], b[4], a[5], b[5]};
    pairs[i + 1] = Vector{a[2], b[2], a[3], b[3], a[6], b[6], a[7], b[7]};
  }
  Vector fours[kTransposedSide];
  for (int i = 0; i < kTransposedSide; i += 2) {
    const Vector a = pairs[i / 4 * 4 + i / 2 % 2];
    const Vector b = pairs[i / 4 * 4 + i / 2 % 2 + 2];
    fours[i] = Vector{a[0], a[1], b[0], b[1], a[4], a[5], b[4], b[5]};
    fours[i + 1] = Vector{a[2], a[3], b[2], b[3], a[6], a[7], b[6], b[7]};
  }
  for (int i = 0; i < 4; ++i) {
    const Vector a = fours[i];
    const Vector b = fours[i + 4];
    *reinterpret_cast<Vector*>(to + i * to_pitch) = Vector{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
    *reinterpret_cast<Vector*>(to + (i + 4) * to_pitch) = Vector{a[4], a[5], a[6], a[7], b[4], b[5], b[6], b[7]};
  }
}

}  // namespace

void transpose(const float* from, Index from_pitch, float* to, Index to_pitch, int columns, int lines) {
  vectorized([=](auto /*bytes*/) {
    for (int line = 0; line < lines; line += kTransposedSide) {
      for (int column = 0; column < columns; column += kTransposedSide)
        transpose_square(from + line * from_pitch + column, from_pitch, to + column * to_pitch + line, to_pitch);
    }
  });
}

}  // namespace tomobatch::cpu
