tomobatch_library(backend SOURCES convolution.cpp layer_sweep.cpp layered_projector.cpp patch_projector.cpp USES geometry)
