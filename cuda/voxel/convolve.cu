// backend/convolution.hpp and line_spectra.hpp on the GPU. A block's transforms stay in shared memory.
#include "cuda/runtime/calls.hpp"
#include "cuda/voxel/voxel_kernels.hpp"

namespace tomobatch::gpu {
namespace {

using Complex = fourier::Complex<float>;
using Quartet = fourier::Quartet<float>;

template <int kLength>
class SharedTransform {
 public:
  static constexpr int kBlockThreads = kLength < 1024 ? kLength / 4 : 256;

  __device__ Complex get(int place) const { return {points_[swizzled(place)].x, points_[swizzled(place)].y}; }
  __device__ void set(int place, Complex value) { points_[swizzled(place)] = {value.re, value.im}; }

  /// Takes each four points from `from(place)`, and gives those of `change(points, first place, turn)` to `to`.
  template <class From, class Change, class To>
  __device__ static void pass(int stride, From from, Change change, To to) {
#pragma unroll
    for (int done = 0; done < kLength / 4; done += kBlockThreads) {
      // Up to a stride of the block's size, a thread keeps its turn.
      const int place = (threadIdx.x + done % stride) % stride;
      const int first = 4 * (threadIdx.x + done - place) + place;
      Complex turn{1, 0};
      if (stride > 1) sincospif(-0.5F / stride * place, &turn.im, &turn.re);
      const Quartet made =
          change({from(first), from(first + stride), from(first + 2 * stride), from(first + 3 * stride)}, first, turn);
      to(first, made.a), to(first + stride, made.b), to(first + 2 * stride, made.c), to(first + 3 * stride, made.d);
    }
    __syncthreads();
  }

 private:
  /// Spreads the points of the two shortest strides over all banks.
  __device__ static unsigned swizzled(unsigned place) { return place ^ (place / 16 % 4 * 5); }

  float2 points_[kLength];
};

template <int kLength>
__global__ void __launch_bounds__(SharedTransform<kLength>::kBlockThreads)
    convolve_kernel(const __grid_constant__ Convolution convolution) {
  __shared__ SharedTransform<kLength> points;
  const ConvolutionPlan& plan = convolution.plan;
  const Index line = blockIdx.x / plan.pairs();
  const int pair = blockIdx.x % plan.pairs();
  const float* inputs = convolution.source.values + line * plan.inputs;
  float* outputs = convolution.target.values + line * plan.outputs;

  const auto get = [&](int place) { return points.get(place); };
  const auto set = [&](int place, Complex value) { points.set(place, value); };
  const auto forward = [](Quartet four, int, Complex turn) { return four.butterfly<false>(turn); };
  const auto inverse = [](Quartet four, int, Complex turn) { return four.butterfly<true>(turn); };
#pragma unroll 1
  for (int block = 0; block < plan.blocks(); ++block) {
    const auto input = [&](int place) { return Complex{plan.input(inputs, block, place), 0}; };
    const auto output = [&](int place, Complex value) { plan.output(outputs, pair, block, place, value); };
    const auto filter = [&](Quartet four, int first, Complex) {
      const auto* factors =
          reinterpret_cast<const float4*>(convolution.spectra + plan.spectrum_of(pair, block) + first);
      const float4 low = __ldg(factors);
      const float4 high = __ldg(factors + 1);
      const auto [a, b, c, d] = four.mixed<false>();
      return Quartet{a * Complex{low.x, low.y}, b * Complex{low.z, low.w}, c * Complex{high.x, high.y},
                     d * Complex{high.z, high.w}}
          .mixed<true>();
    };
    points.pass(kLength / 4, input, forward, set);
#pragma unroll
    for (int stride = kLength / 16; stride > 1; stride /= 4) points.pass(stride, get, forward, set);
    points.pass(1, get, filter, set);
#pragma unroll
    for (int stride = 4; stride < kLength / 4; stride *= 4) points.pass(stride, get, inverse, set);
    points.pass(kLength / 4, get, inverse, output);
  }
}

template <int kLength, bool kInverse>
__global__ void __launch_bounds__(SharedTransform<kLength>::kBlockThreads)
    transform_kernel(const __grid_constant__ LineTransform lines) {
  constexpr int kBlockThreads = SharedTransform<kLength>::kBlockThreads;
  __shared__ SharedTransform<kLength> points;
  const LineTransform::Part part = lines.part_of(blockIdx.x);
  float* spectrum = lines.spectrum_of(blockIdx.x);

  const auto get = [&](int place) { return points.get(place); };
  const auto set = [&](int place, Complex value) { points.set(place, value); };
  const auto butterfly = [](Quartet four, int, Complex turn) { return four.butterfly<kInverse>(turn); };
  const auto input = [&](int place) { return lines.input(part, place); };
  const auto output = [&](int place, Complex value) { lines.output(part, place, value); };
  if constexpr (kInverse) {
    for (int i = threadIdx.x; i < kLength; i += kBlockThreads)
      set(fourier::reversed_digits(i, kLength), {spectrum[i], spectrum[kLength + i]});
    __syncthreads();
#pragma unroll
    for (int stride = 1; stride < kLength / 4; stride *= 4) points.pass(stride, get, butterfly, set);
    points.pass(kLength / 4, get, butterfly, output);
  } else {
    points.pass(kLength / 4, input, butterfly, set);
#pragma unroll
    for (int stride = kLength / 16; stride > 0; stride /= 4) points.pass(stride, get, butterfly, set);
    for (int i = threadIdx.x; i < kLength; i += kBlockThreads) {
      const Complex value = get(fourier::reversed_digits(i, kLength));
      spectrum[i] = value.re, spectrum[kLength + i] = value.im;
    }
  }
}

template <int kLength>
void launch_length(Stream stream, const LineTransform& lines) {
  if constexpr (kLength < ConvolutionPlan::kLongest) {
    if (lines.segments.length > kLength) return launch_length<4 * kLength>(stream, lines);
  }
  const auto kernel = lines.is_inverse ? transform_kernel<kLength, true> : transform_kernel<kLength, false>;
  kernel<<<lines.count(), SharedTransform<kLength>::kBlockThreads, 0, stream>>>(lines);
  check_launch();
}

template <int kLength>
void launch_length(Stream stream, const Convolution& convolution) {
  if constexpr (kLength < ConvolutionPlan::kLongest) {
    if (convolution.plan.length > kLength) return launch_length<4 * kLength>(stream, convolution);
  }
  const Index blocks = convolution.lines() * convolution.plan.pairs();
  convolve_kernel<kLength><<<blocks, SharedTransform<kLength>::kBlockThreads, 0, stream>>>(convolution);
  check_launch();
}

}  // namespace

void launch_transform(Stream stream, const LineTransform& lines) {
  launch_length<ConvolutionPlan::kShortest>(stream, lines);
}

void launch_convolve(Stream stream, const Convolution& convolution) {
  launch_length<ConvolutionPlan::kShortest>(stream, convolution);
}

}  // namespace tomobatch::gpu
