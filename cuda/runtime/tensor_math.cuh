#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "cuda/runtime/calls.hpp"

// The tensor-core kernels need sm_80. For older cards they compile to nothing and are never launched.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define TOMOBATCH_TENSOR_CORES 0
#else
#define TOMOBATCH_TENSOR_CORES 1
#endif

namespace tomobatch::gpu {

constexpr unsigned kWholeWarp = 0xFFFFFFFF;

/// Asking lane 0 tells the compiler that the whole warp has this value, so that it needs no register in each thread
/// and branches on it cannot diverge.
__device__ inline int warp_uniform(int value) { return __shfl_sync(kWholeWarp, value, 0); }

/// Keeps a value in a register where the compiler would rather work it out anew in an inner loop.
__device__ inline unsigned pinned(unsigned value) { return __shfl_sync(kWholeWarp, value, threadIdx.x % 32); }

__device__ inline __half2 halves_of(unsigned bits) { return reinterpret_cast<const __half2&>(bits); }
__device__ inline unsigned bits_of(__half2 pair) { return reinterpret_cast<const unsigned&>(pair); }

/// Operands stay finite whatever the data, since an infinity times a weight of zero would spread as NaN.
__device__ inline __half2 saturated_halves(float low, float high) {
  constexpr float kLargest = 65504;
  return __floats2half2_rn(fminf(fmaxf(low, -kLargest), kLargest), fminf(fmaxf(high, -kLargest), kLargest));
}

__device__ inline float inverse_power_of_two(float scale) { return __int_as_float(0x7F000000 - __float_as_int(scale)); }
/// Its inverse is NaN, and so is every result that is scaled back by it. Halves would hide an overflow in the input.
constexpr float kSpoilingScale = 0x1.8p127F;

#if TOMOBATCH_TENSOR_CORES
/// max(0, height + slope |distance|), for a negative slope.
__device__ inline unsigned hat(__half2 distance, __half2 slope, __half2 height) {
  return bits_of(__hfma2_relu(__habs2(distance), slope, height));
}

/// FBP's weights of a voxel that lies `offset` + d `step` from the ray of column d: linear interpolation, over the
/// step's square.
class Interpolation {
 public:
  /// For the two columns beside `middle`, and the two that lie 8 further.
  __device__ Interpolation(float offset, float step, float middle) {
    const float per_step = __fdividef(1, step);
    const float distance = fmaf(offset, per_step, middle);
    distances_ = __floats2half2_rn(distance, distance + 8);
    height_ = __float2half2_rn(per_step * per_step);
  }

  __device__ unsigned near() const { return around(__low2half2(distances_)); }
  __device__ unsigned far() const { return around(__high2half2(distances_)); }

 private:
  __device__ unsigned around(__half2 middle) const {
    return hat(middle + __floats2half2_rn(-0.5F, 0.5F), -height_, height_);
  }

  __half2 distances_;
  __half2 height_;
};

/// Loads four transposed 8 x 8 matrices; lane 8 m + r names row r of matrix m.
__device__ inline void load_transposed(unsigned (&to)[4], unsigned row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row));
}

/// sum[16][8] += a[16][16] b[16][8], in the fragments of PTX's mma.m16n8k16.
__device__ inline void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

/// Calls `launch` with the lane count as a constant.
template <class Function>
void with_lanes(int lanes, Function launch) {
  if (lanes == 16) {
    launch(std::integral_constant<int, 16>());
  } else if (lanes == 32) {
    launch(std::integral_constant<int, 32>());
  } else {
    launch(std::integral_constant<int, 64>());
  }
}

/// The limit is the whole process's, so it goes to the most at once. Another thread could lower any other.
template <class Kernel>
void allow_shared(Kernel kernel, int shared_bytes) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "describe a kernel");
  if (attributes.maxDynamicSharedSizeBytes >= shared_bytes) return;
  int device = 0;
  int most = 0;
  check(cudaGetDevice(&device), "describe itself");
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device), "describe itself");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             most - static_cast<int>(attributes.sharedSizeBytes)),
        "reserve shared memory");
}

template <class Kernel, class Launch, class... Arguments>
void launch_with_shared(Kernel kernel, dim3 grid, int warps, int shared_bytes, const Launch& launch,
                        const Arguments&... arguments) {
  allow_shared(kernel, shared_bytes);
  kernel<<<grid, 32 * warps, shared_bytes, launch.stream>>>(launch, arguments...);
  check_launch();
}

}  // namespace tomobatch::gpu
