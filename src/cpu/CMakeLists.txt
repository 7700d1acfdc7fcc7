tomobatch_library(cpu APART
  SOURCES cone_kernels.cpp cone_projector.cpp convolve.cpp cpu_device.cpp digit_counts.cpp fan_terms.cpp gather.cpp
    interpolation.cpp layer_kernels.cpp planar_projector.cpp ray_sums.cpp sweep.cpp tiles.cpp transpose.cpp vectorize.cpp voxel_sums.cpp
  USES backend)
target_compile_options(tomobatch_cpu PRIVATE -fopenmp-simd)
set_source_files_properties(fan_terms.cpp gather.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # A pragma in place of options, which clang-tidy would refuse when it reads these commands.
  set_source_files_properties(cone_kernels.cpp cpu_device.cpp digit_counts.cpp interpolation.cpp layer_kernels.cpp
    tiles.cpp PROPERTIES COMPILE_OPTIONS "-include;${CMAKE_CURRENT_SOURCE_DIR}/keep_choices.hpp")
endif()
