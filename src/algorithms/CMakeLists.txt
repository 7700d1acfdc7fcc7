tomobatch_library(algorithms
  SOURCES equalization.cpp phantom.cpp sirt.cpp sirt_weights.cpp supersampling.cpp
  USES backend)
