cmake_minimum_required(VERSION 3.22)
project(tomobatch VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(TOMOBATCH_CUDA "Build the GPU back end if nvcc is found" ON)
option(TOMOBATCH_WERROR "Treat warnings as errors" OFF)
option(TOMOBATCH_SANITIZE "Build with AddressSanitizer and UBSan, and the fuzzer; needs Clang" OFF)
option(BUILD_TESTING "Build the tests" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Toolchain)
include(Dependencies)

# From the lowest level to the highest; scripts/check-includes holds each folder to the levels below it.
# A wheel may need no library of this system. Its levels have the same flags in every build, so a cache can share them.
set(TOMOBATCH_FMT fmt::fmt-header-only)
foreach(folder src/core src/geometry src/backend src/cpu cuda src/partition src/solvers src/algorithms src/files
    src/stages src/library)
  add_subdirectory(${folder})
endforeach()

# pip builds the package alone.
if(SKBUILD)
  add_subdirectory(python)
  return()
endif()

set(TOMOBATCH_FMT fmt::fmt)
foreach(folder src/io mpi src/pictures src/report src/job src/plan src/resume src/run src/app)
  add_subdirectory(${folder})
endforeach()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

include(Install)
