tomobatch_library(library COLD
  SOURCES given_options.cpp given_scan.cpp projections.cpp stage_call.cpp tensors.cpp workbench.cpp
  USES tensor_stages cpu gpu)
target_include_directories(tomobatch_library PUBLIC ${PROJECT_SOURCE_DIR}/include)
if(SKBUILD)
  return()
endif()

# It shows only what the public header declares.
add_library(tomobatch_shared SHARED tomobatch.cpp)
add_library(tomobatch::tomobatch ALIAS tomobatch_shared)
set_target_properties(tomobatch_shared PROPERTIES
  OUTPUT_NAME tomobatch EXPORT_NAME tomobatch VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH_USE_LINK_PATH ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
tomobatch_optimize_lightly(tomobatch_shared)
target_compile_features(tomobatch_shared INTERFACE cxx_std_20)
target_include_directories(tomobatch_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tomobatch_shared PRIVATE tomobatch_library)
target_link_options(tomobatch_shared PRIVATE LINKER:--exclude-libs,ALL)
if(NOT TOMOBATCH_SANITIZE) # whose functions come with the program
  target_link_options(tomobatch_shared PRIVATE LINKER:--no-undefined)
endif()
