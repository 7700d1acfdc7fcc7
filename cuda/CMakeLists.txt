# These plan without CUDA, so that a job for a GPU can be checked on any machine.
tomobatch_library(gpu APART
  SOURCES cone/cone_tiles.cpp cone/layers/ray_tiles.cpp planar/forward_plan.cpp planar/stacking.cpp
    planar/tile_plan.cpp planar/warpgroups/band_plan.cpp
  USES backend)
if(NOT TOMOBATCH_HAS_CUDA)
  target_sources(tomobatch_gpu PRIVATE no_gpu.cpp)
  return()
endif()

target_sources(tomobatch_gpu PRIVATE
  gpu_device.cpp
  runtime/allocators.cpp runtime/pinned_channel.cpp
  voxel/convolve.cu voxel/sort_columns.cu voxel/voxel_kernels.cu
  cone/cone_kernels.cu cone/cone_projector.cpp cone/half_cone.cu
  cone/layers/float_fans.cu cone/layers/layer_kernels.cpp cone/layers/resampling.cu cone/layers/strips.cu
  cone/layers/tensor_fan.cu cone/layers/tensor_fan_back.cu
  planar/operands.cu planar/planar_projector.cpp
  planar/float32/float_backward.cu planar/float32/float_forward.cu planar/float32/general_projector.cu
  planar/one_slice/one_slice_kernels.cu planar/one_slice/one_slice_projector.cpp
  planar/warpgroups/row_maps.cpp
  planar/warps/tensor_backward.cu planar/warps/tensor_forward.cu)
# Windows have a margin for rounding, so their divisions need not be exact.
set_source_files_properties(cone/half_cone.cu planar/float32/float_backward.cu planar/warps/tensor_backward.cu
  PROPERTIES COMPILE_OPTIONS --prec-div=false)

# Warpgroups exist on sm_90 alone, and need its own target.
add_library(warpgroup_kernels OBJECT
  planar/warpgroups/band_forward.cu planar/warpgroups/warpgroup_backward.cu planar/warpgroups/warpgroup_forward.cu)
set_target_properties(warpgroup_kernels PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(warpgroup_kernels PRIVATE --generate-code=arch=compute_90a,code=sm_90a --prec-div=false)
target_link_libraries(warpgroup_kernels PRIVATE tomobatch_backend)
target_sources(tomobatch_gpu PRIVATE $<TARGET_OBJECTS:warpgroup_kernels>)
# The static runtime looks for the driver only when it is called, so the program starts on hosts without one.
target_link_libraries(tomobatch_gpu PRIVATE CUDA::cudart_static)
