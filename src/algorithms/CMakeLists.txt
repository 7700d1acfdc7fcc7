tomobatch_library(algorithms
  SOURCES adaptive.cpp center.cpp equalization.cpp landmarks.cpp percentiles.cpp phantom.cpp regridding.cpp
    similarity.cpp spread.cpp stripes.cpp
    evidence.cpp exposure.cpp lean.cpp opposite_rays.cpp paganin.cpp zingers.cpp
  USES backend)
