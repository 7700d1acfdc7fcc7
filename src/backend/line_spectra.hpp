#pragma once

#include "backend/fourier.hpp"
#include "backend/scan_ops.hpp"

// Takes lines to their frequencies and back, for a filter that is real and even. Two lines share a transform, as its
// real and imaginary part. A long line is cut into *segments* that overlap by the filter's reach.
namespace tomobatch {

struct LineSegments {
  int columns;
  int margin;
  int length;  // of a transform, as in a ConvolutionPlan

  TOMOBATCH_PORTABLE int step() const { return length - 2 * margin; }
  TOMOBATCH_PORTABLE int count() const { return ceil_div(columns, step()); }
  /// A line for each pair and segment, with all real parts before the imaginary ones.
  Extent spectra_of(Index lines, Index slices) const {
    return {Index{2} * length, ceil_div<Index>(lines, 2) * count(), slices};
  }
};

/// Forward, a line's ends are repeated, and values that are not finite interpolated. The inverse leaves NaN in their
/// places, and does not divide by the length.
struct LineTransform {
  LineSegments segments;
  SlabView data;
  int first_line;
  SlabView spectra;
  bool is_inverse;

  /// What one transform takes of the data.
  struct Part {
    Index slice;
    int line;
    int first_column;
  };

  Index count() const { return spectra.extent.lines * spectra.extent.slices; }
  TOMOBATCH_PORTABLE Part part_of(Index transform) const {
    const int own = static_cast<int>(transform % spectra.extent.lines);
    return {transform / spectra.extent.lines, first_line + own / segments.count() * 2,
            own % segments.count() * segments.step() - segments.margin};
  }
  TOMOBATCH_PORTABLE float* spectrum_of(Index transform) const {
    return spectra.values + transform * spectra.extent.columns;
  }

  TOMOBATCH_PORTABLE fourier::Complex<float> input(const Part& part, int place) const {
    const ops::BridgeGaps bridged{data, {nullptr, 0, 1}};
    const int column = at_most(at_least(part.first_column + place, 0), segments.columns - 1);
    return {bridged({part.slice, part.line, column}, 0),
            part.line + 1 < data.extent.lines ? bridged({part.slice, part.line + 1, column}, 0) : 0};
  }
  TOMOBATCH_PORTABLE void output(const Part& part, int place, fourier::Complex<float> value) const {
    const int column = part.first_column + place;
    if (place < segments.margin || place >= segments.length - segments.margin || column >= segments.columns) return;
    float* first = data.values + (part.slice * data.extent.lines + part.line) * segments.columns + column;
    first[0] = 0 * first[0] + value.re;
    if (part.line + 1 < data.extent.lines) first[segments.columns] = 0 * first[segments.columns] + value.im;
  }
};

}  // namespace tomobatch
