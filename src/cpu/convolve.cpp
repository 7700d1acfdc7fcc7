#include "cpu/convolve.hpp"

#include "backend/host_fourier.hpp"
#include "cpu/vectorize.hpp"

namespace tomobatch::cpu {
namespace {

constexpr int kLinesAbreast = 8;
constexpr Index kLinesPerTask = 64;

using Abreast = fourier::Points<float, kLinesAbreast>;

/// Spare lanes repeat the last line.
void convolve_part(const Convolution& convolution, const fourier::HostTransform<float>& transform, Range lines,
                   int pair, int block, Abreast* points) {
  const ConvolutionPlan plan = convolution.plan;
  const float* inputs[kLinesAbreast];
  for (int lane = 0; lane < kLinesAbreast; ++lane)
    inputs[lane] = convolution.source.values + std::min(lines.first + lane, lines.end() - 1) * plan.inputs;
  for (int place = 0; place < plan.input_block; ++place) {
    for (int lane = 0; lane < kLinesAbreast; ++lane)
      points[place].set(lane, {plan.input(inputs[lane], block, place), 0});
  }
  std::fill(points + plan.input_block, points + plan.length, Abreast{});

  transform.forward(points);
  const fourier::Complex<float>* spectrum = convolution.spectra + plan.spectrum_of(pair, block);
  for (int place = 0; place < plan.length; ++place) {
    const fourier::Complex<float> factor = spectrum[place];
#pragma GCC unroll 1
    for (int lane = 0; lane < kLinesAbreast; ++lane) points[place].set(lane, points[place].get(lane) * factor);
  }
  transform.inverse(points);

  for (int lane = 0; lane < lines.count; ++lane) {
    float* outputs = convolution.target.values + (lines.first + lane) * plan.outputs;
    for (int place = 0; place < plan.output_block(); ++place)
      plan.output(outputs, pair, block, place, points[place].get(lane));
  }
}

/// `places` has that of each frequency.
void transform_part(const LineTransform lines, const fourier::HostTransform<float>& transform, Range own,
                    const int* places, Abreast* points) {
  const int length = lines.segments.length;
  for (int lane = 0; lane < own.count; ++lane) {
    const LineTransform::Part part = lines.part_of(own.first + lane);
    const float* spectrum = lines.spectrum_of(own.first + lane);
    for (int i = 0; i < length && lines.is_inverse; ++i)
      points[places[i]].set(lane, {spectrum[i], spectrum[length + i]});
    for (int i = 0; i < length && !lines.is_inverse; ++i) points[i].set(lane, lines.input(part, i));
  }
  lines.is_inverse ? transform.inverse(points) : transform.forward(points);
  for (int lane = 0; lane < own.count; ++lane) {
    const LineTransform::Part part = lines.part_of(own.first + lane);
    float* spectrum = lines.spectrum_of(own.first + lane);
    for (int i = 0; i < length && lines.is_inverse; ++i) lines.output(part, i, points[i].get(lane));
    for (int i = 0; i < length && !lines.is_inverse; ++i)
      spectrum[i] = points[places[i]].re[lane], spectrum[length + i] = points[places[i]].im[lane];
  }
}

}  // namespace

void transform_lines(Device& device, const LineTransform& lines) {
  const int length = lines.segments.length;
  const fourier::HostTransform<float> transform(length);
  std::vector<int> places(length);
  for (int frequency = 0; frequency < length; ++frequency)
    places[frequency] = fourier::reversed_digits(frequency, length);
  const std::vector<Range> tasks = cut({0, lines.count()}, kLinesPerTask);
  device.threads().for_each(std::ssize(tasks), [&](Index task) {
    device.stop().check();
    std::vector<Abreast> points(length);
    for (const Range own : cut(tasks[task], kLinesAbreast))
      vectorized([&](auto /*bytes*/) { transform_part(lines, transform, own, places.data(), points.data()); });
  });
}

void convolve(Device& device, const Convolution& convolution) {
  const ConvolutionPlan& plan = convolution.plan;
  const fourier::HostTransform<float> transform(plan.length);
  const std::vector<Range> tasks = cut({0, convolution.lines()}, kLinesPerTask);
  device.threads().for_each(std::ssize(tasks), [&](Index task) {
    device.stop().check();
    std::vector<Abreast> points(plan.length);
    for (const Range lines : cut(tasks[task], kLinesAbreast)) {
      for (int pair = 0; pair < plan.pairs(); ++pair) {
        for (int block = 0; block < plan.blocks(); ++block)
          vectorized([&](auto /*bytes*/) { convolve_part(convolution, transform, lines, pair, block, points.data()); });
      }
    }
  });
}

}  // namespace tomobatch::cpu
