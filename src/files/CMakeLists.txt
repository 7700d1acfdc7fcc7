tomobatch_library(files
  SOURCES array_reading.cpp box_source.cpp byte_source.cpp claim.cpp file.cpp interrupt.cpp line_reading.cpp
    stored_array.cpp
  USES partition)
