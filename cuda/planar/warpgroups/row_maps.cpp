#include "cuda/planar/warpgroups/row_maps.hpp"

#include "cuda/runtime/calls.hpp"

namespace tomobatch::gpu {
namespace {

/// Asked for by name, since linking the driver's library would keep the program from starting without it.
auto find_encoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 13000
  const cudaError_t found =
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
  const cudaError_t found = cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
  check(found, "offer its copy engine");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace

RowMaps map_rows(void* operand, int lanes, const std::array<Axis, 3>& axes) {
  static const auto encode = find_encoder();
  std::array<cuuint64_t, 4> counts{static_cast<cuuint64_t>(lanes)};
  std::array<cuuint64_t, 3> strides{};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    counts[i + 1] = axes[i].count;
    strides[i] = axes[i].stride * lanes * 2;
  }
  const std::array<cuuint32_t, 4> steps{1, 1, 1, 1};
  RowMaps maps{};
  for (cuuint32_t height = 1; height <= kBoxHeights; ++height) {
    const std::array<cuuint32_t, 4> box{kMaxLanes, height * kBoxRows, 1, 1};
    if (encode == nullptr ||
        encode(&maps.of_height[height - 1], CU_TENSOR_MAP_DATA_TYPE_FLOAT16, counts.size(), operand, counts.data(),
               strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
      throw ResourceError("the GPU failed to describe an operand to its copy engine");
    }
  }
  return maps;
}

}  // namespace tomobatch::gpu
