#pragma once

#include <functional>
#include <vector>

#include "backend/fourier.hpp"
#include "backend/slab.hpp"

// Convolves lines by FFT. A transform takes one *block* of a line's inputs, and gives a *pair* of blocks of its
// outputs: one as the real part and one as the imaginary. So no line shares its rounding with another, and lines of any
// length fit a GPU's shared memory.
namespace tomobatch {

/// It follows from the lengths of the lines alone.
struct ConvolutionPlan {
  static constexpr int kShortest = 256;
  static constexpr int kLongest = 4096;

  int inputs;
  int outputs;
  int length = 0;  // of a transform
  int input_block = 0;

  ConvolutionPlan(int input_count, int output_count);

  TOMOBATCH_PORTABLE int output_block() const { return length + 1 - input_block; }
  TOMOBATCH_PORTABLE int blocks() const { return ceil_div(inputs, input_block); }
  TOMOBATCH_PORTABLE int pairs() const { return ceil_div(outputs, 2 * output_block()); }
  TOMOBATCH_PORTABLE Index spectrum_of(int pair, int block) const { return (Index{pair} * blocks() + block) * length; }
  std::size_t spectra_bytes() const { return spectrum_of(pairs(), 0) * sizeof(fourier::Complex<float>); }

  /// For each pair and block. `weight(d)` is that of the input whose index is lower by d than the output's.
  std::vector<fourier::Complex<float>> spectra(const std::function<double(int)>& weight) const;

  TOMOBATCH_PORTABLE float input(const float* line, int block, int place) const {
    const int index = block * input_block + place;
    return place < input_block && index < inputs ? load_constant(line + index) : 0;
  }

  /// The first block starts the outputs, and the others add to them.
  TOMOBATCH_PORTABLE void output(float* line, int pair, int block, int place, fourier::Complex<float> value) const {
    const int first = 2 * pair * output_block() + place;
    const int second = first + output_block();
    if (place >= output_block()) return;
    if (first < outputs) line[first] = block == 0 ? value.re : line[first] + value.re;
    if (second < outputs) line[second] = block == 0 ? value.im : line[second] + value.im;
  }
};

/// The slabs have the same lines and slices.
struct Convolution {
  ConvolutionPlan plan;
  const fourier::Complex<float>* spectra;  // on the device
  SlabView source;
  SlabView target;

  Index lines() const { return source.extent.lines * source.extent.slices; }
};

}  // namespace tomobatch
