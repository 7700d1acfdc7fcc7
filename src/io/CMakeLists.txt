tomobatch_library(io
  SOURCES angle_file.cpp byte_source.cpp file.cpp file_pattern.cpp hdf5.cpp index_file.cpp nifti.cpp result_file.cpp
          stored_array.cpp yaml.cpp
  USES backend
  PRIVATE HDF5::HDF5 plain::isal plain::nifti plain::xxhash yaml-cpp::yaml-cpp)
set_source_files_properties(result_file.cpp PROPERTIES COMPILE_DEFINITIONS TOMOBATCH_VERSION="${PROJECT_VERSION}")
