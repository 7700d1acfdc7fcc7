set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(TOMOBATCH_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(TOMOBATCH_CUDA AND CMAKE_CUDA_COMPILER)
  set(TOMOBATCH_HAS_CUDA ON)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # sm_80 code also runs on sm_86 and sm_89; the driver compiles sm_90's PTX for later cards.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU architectures")
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION) # CMake learned nvcc's flag in 3.25.2
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
else()
  message(STATUS "Building without the GPU back end")
endif()

# Results must not depend on where the compiler chose to fuse a multiplication with an addition.
set(host_flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno -fno-trapping-math
  -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND host_flags -Wno-restrict) # GCC 12 sees overlaps in std::string that are not there
endif()
if(TOMOBATCH_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  list(APPEND host_flags ${sanitizers} -O1 -gline-tables-only -Wno-unknown-pragmas -Wno-pass-failed)
  add_link_options(${sanitizers})
endif()
set(cuda_flags -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(TOMOBATCH_WERROR)
  list(APPEND host_flags -Werror)
  list(APPEND cuda_flags --Werror=all-warnings -Xcompiler=-Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

# Reading the standard headers takes longer than most files, so a target's sources are compiled together. Names in
# unnamed namespaces must therefore differ within a folder.
function(tomobatch_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# For code that touches no voxels. It builds in half the time.
function(tomobatch_optimize_lightly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1> $<$<BOOL:${TOMOBATCH_SANITIZE}>:-O0>)
endfunction()

# One static library for a folder: tomobatch_library(NAME [APART] [COLD] SOURCES ... USES ... PRIVATE ...).
# The sources of one that is APART have flags of their own, and a COLD one is optimized lightly.
function(tomobatch_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "APART;COLD" "" "SOURCES;USES;PRIVATE")
  add_library(tomobatch_${name} STATIC ${arg_SOURCES})
  if(NOT arg_APART)
    tomobatch_compile_together(tomobatch_${name})
  endif()
  if(arg_COLD)
    tomobatch_optimize_lightly(tomobatch_${name})
  endif()
  list(TRANSFORM arg_USES PREPEND tomobatch_)
  target_include_directories(tomobatch_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  target_link_libraries(tomobatch_${name} PUBLIC ${arg_USES} PRIVATE ${TOMOBATCH_FMT} ${arg_PRIVATE})
endfunction()
