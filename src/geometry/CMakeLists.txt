tomobatch_library(geometry SOURCES cone.cpp coverage.cpp fbp_geometry.cpp layers.cpp layout.cpp regrid.cpp scan.cpp
  scan_keys.cpp scan_spec.cpp USES core)
