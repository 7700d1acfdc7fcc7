#include "backend/convolution.hpp"

#include <algorithm>

#include "backend/host_fourier.hpp"

namespace tomobatch {

ConvolutionPlan::ConvolutionPlan(int input_count, int output_count) : inputs(input_count), outputs(output_count) {
  const auto cost = [](const ConvolutionPlan& plan) {
    return static_cast<double>(plan.spectrum_of(plan.pairs(), 0)) * std::log2(plan.length);
  };
  ConvolutionPlan other = *this;
  for (other.length = kShortest; other.length <= kLongest; other.length *= 4) {
    // The best block is short of a transform, and unless it holds the line, not below a third of one.
    for (int count = ceil_div(inputs, other.length); count <= 3 * ceil_div(inputs, other.length); ++count) {
      other.input_block = ceil_div(inputs, count);
      if (length == 0 || cost(other) < cost(*this)) *this = other;
    }
  }
}

std::vector<fourier::Complex<float>> ConvolutionPlan::spectra(const std::function<double(int)>& weight) const {
  // In double, since a ramp's lowest frequencies are what is left when its weights cancel.
  const fourier::HostTransform<double> transform(length);
  std::vector<fourier::Points<double, 1>> points(length);
  std::vector<fourier::Complex<float>> all;
  for (int pair = 0; pair < pairs(); ++pair) {
    for (int block = 0; block < blocks(); ++block) {
      const int offset = 2 * pair * output_block() - block * input_block;
      for (int place = 0; place < length; ++place) {
        const int distance = offset + (place < output_block() ? place : place - length);
        points[place].set(0, {weight(distance) / length, weight(distance + output_block()) / length});
      }
      transform.forward(points.data());
      for (const auto& point : points)
        all.push_back({static_cast<float>(point.re[0]), static_cast<float>(point.im[0])});
    }
  }
  return all;
}

}  // namespace tomobatch
