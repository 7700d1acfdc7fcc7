tomobatch_library(gpu SOURCES band_plan.cpp batching.cpp cone_tiles.cpp forward_plan.cpp tile_plan.cpp USES backend)

if(TOMOBATCH_HAS_CUDA)
  target_sources(tomobatch_gpu PRIVATE
    cone_projector.cpp gpu_device.cpp gpu_projector.cpp lone_projector.cpp pinned_channel.cpp row_maps.cpp
    cone_kernels.cu float_backward.cu float_forward.cu general_projector.cu half_cone.cu lone_kernels.cu operands.cu
    tensor_backward.cu tensor_forward.cu voxel_kernels.cu)
  target_compile_definitions(tomobatch_gpu PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
  # Windows have a margin for rounding, so their divisions need not be exact.
  set_source_files_properties(float_backward.cu half_cone.cu tensor_backward.cu PROPERTIES COMPILE_OPTIONS --prec-div=false)
  # Warpgroups exist on sm_90 alone, and need its own target.
  add_library(warpgroup_kernels OBJECT band_forward.cu warpgroup_backward.cu warpgroup_forward.cu)
  set_target_properties(warpgroup_kernels PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(warpgroup_kernels PRIVATE -gencode=arch=compute_90a,code=sm_90a --prec-div=false)
  target_compile_definitions(warpgroup_kernels PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
  target_link_libraries(warpgroup_kernels PRIVATE tomobatch_backend)
  target_sources(tomobatch_gpu PRIVATE $<TARGET_OBJECTS:warpgroup_kernels>)
  # The static runtime looks for the driver only when it is called, so the program starts on hosts without one.
  target_link_libraries(tomobatch_gpu PRIVATE CUDA::cudart_static)
else()
  target_sources(tomobatch_gpu PRIVATE no_gpu.cpp)
endif()
