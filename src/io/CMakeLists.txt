tomobatch_library(io
  SOURCES angle_file.cpp checkpoints.cpp csv.cpp deflate.cpp dxchange.cpp file_pattern.cpp file_watch.cpp fingerprint.cpp
    hdf5.cpp hdf5_array.cpp hdf5_chunks.cpp hdf5_copy.cpp hdf5_input.cpp hdf5_scan.cpp hdf5_selection.cpp
    hdf5_storage.cpp image_file.cpp index_file.cpp inflate.cpp input_file.cpp nexus.cpp nifti.cpp png.cpp
    result_file.cpp rotated_copy.cpp series.cpp series_order.cpp signature.cpp stored_map.cpp table_file.cpp tiff.cpp
    tiff_description.cpp tiff_export.cpp tiff_pages.cpp typed_number.cpp units.cpp yaml.cpp
  USES files
  PRIVATE HDF5::HDF5 PNG::PNG TIFF::TIFF plain::csv plain::imath plain::isal plain::nifti plain::utf8 plain::xxhash
    pugixml::pugixml yaml-cpp::yaml-cpp)
target_link_libraries(tomobatch_io PUBLIC cereal::cereal)
target_compile_definitions(tomobatch_io PRIVATE TOMOBATCH_VERSION="${PROJECT_VERSION}")
