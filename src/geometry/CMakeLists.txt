tomobatch_library(geometry SOURCES scan.cpp USES core)
