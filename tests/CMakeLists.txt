find_package(GTest REQUIRED)

add_executable(unit_tests
  unit/backend_fixture.cpp unit/reference.cpp
  unit/band_plan_test.cpp unit/cone_test.cpp unit/context_test.cpp unit/fbp_test.cpp unit/library_test.cpp
  unit/planning_test.cpp unit/projector_test.cpp
  unit/queue_test.cpp unit/ray_tiles_test.cpp unit/sirt_test.cpp unit/split_test.cpp unit/table_file_test.cpp unit/voxel_test.cpp)
target_link_libraries(unit_tests PRIVATE tomobatch_run tomobatch_cpu tomobatch_gpu tomobatch_mpi tomobatch_shared
  fmt::fmt GTest::gtest_main)
if(TOMOBATCH_HAS_CUDA)
  target_compile_definitions(unit_tests PRIVATE TOMOBATCH_HAS_CUDA)
  target_link_libraries(unit_tests PRIVATE CUDA::cudart_static)
endif()
tomobatch_compile_together(unit_tests)
target_compile_options(unit_tests PRIVATE $<$<CONFIG:Release>:-O1>)
# The reference takes most of the tests' time, and has none of the product's code for a sanitizer to check.
set_source_files_properties(unit/reference.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-fno-sanitize=all")

foreach(preloaded faults nfs_client)
  add_library(${preloaded} MODULE ${preloaded}.cpp)
  target_link_libraries(${preloaded} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# Without Clang the fuzzer's source is still compiled, and so checked.
add_library(fuzz_entry OBJECT fuzz/parsers.cpp)
target_link_libraries(fuzz_entry PUBLIC tomobatch_run)
if(TOMOBATCH_SANITIZE)
  foreach(parsing core geometry files io tensor_stages stages job plan)
    target_compile_options(tomobatch_${parsing} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  add_executable(fuzz_parsers)
  target_link_libraries(fuzz_parsers PRIVATE fuzz_entry)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
endif()

# scripts/test also runs the tests in cli/, which need Python.
add_test(NAME unit COMMAND unit_tests)
