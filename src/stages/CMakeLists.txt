tomobatch_library(stages COLD
  SOURCES arithmetic.cpp cgls.cpp compare.cpp equalize.cpp equalize_adaptive.cpp equalize_classic.cpp
    equalize_levels.cpp equalizer.cpp export.cpp fbp.cpp minus_log.cpp noise.cpp normalize.cpp preview.cpp project.cpp
    reconstruction.cpp registry.cpp remove_rings.cpp resample.cpp save.cpp sirt.cpp  
    
    piece.cpp plan_context.cpp side_placement.cpp run_context.cpp sirt_options.cpp sirt_split.cpp solve_observer.cpp split_solve.cpp
  USES algorithms pictures solvers)
