tomobatch_library(solvers
  SOURCES cgls.cpp convergence.cpp curvature.cpp fbp.cpp fbp_filter.cpp fbp_transpose.cpp patchwise.cpp sirt.cpp
    sirt_weights.cpp slab_sirt.cpp tv.cpp tv_iteration.cpp tv_weight.cpp
  USES partition)
