tomobatch_library(geometry SOURCES scan.cpp scan_spec.cpp USES core)
