#include "cpu/interpolation.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {

void interpolate(SlabView slab, const ops::Interpolate& op, Index slice, Range lines) {
  using ops::Interpolate;
  const auto columns = static_cast<int>(slab.extent.columns);
  const auto source_columns = static_cast<int>(op.source.extent.columns);
  const Taps z = op.slices[slice];
  std::vector<float> shares(columns);
  bool blends = false;
  bool keeps_columns = true;
  for (int column = 0; column < columns; ++column) {
    shares[column] = op.columns[column].share;
    blends = blends || op.columns[column].first != op.columns[column].second;
    keeps_columns = keeps_columns && op.columns[column].first == column;
  }
  keeps_columns = keeps_columns && !blends;
  std::vector<float> blended(source_columns);
  std::vector<float> seconds(columns);
  vectorized([&](auto /*bytes*/) {
    for (Index line = lines.first; line < lines.end(); ++line) {
      const Taps y = op.lines[line];
      const Interpolate::Around around = op.around(y, z);
      const float* source = around.near_first;
      if (y.first != y.second || z.first != z.second) {
        source = blended.data();
#pragma GCC ivdep
        for (int column = 0; column < source_columns; ++column) blended[column] = around.at(column);
      }
      float* values = slab.values + (slice * slab.extent.lines + line) * columns;
      if (keeps_columns) {
        std::copy_n(source, columns, values);
        continue;
      }
      // The look-ups would keep the blending from vectorizing, so they get loops of their own.
#pragma GCC unroll 8
      for (int column = 0; column < columns; ++column) values[column] = source[op.columns[column].first];
      if (!blends) continue;
#pragma GCC unroll 8
      for (int column = 0; column < columns; ++column) seconds[column] = source[op.columns[column].second];
#pragma GCC ivdep
      for (int column = 0; column < columns; ++column)
        values[column] = Interpolate::blend(values[column], seconds[column], shares[column]);
    }
  });
}

}  // namespace tomobatch::cpu
