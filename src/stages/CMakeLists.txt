# These also run on a caller's tensors, so they link no file format.
tomobatch_library(tensor_stages COLD
  SOURCES common/counting.cpp common/piece.cpp common/plan_context.cpp common/run_context.cpp common/side.cpp
    common/side_placement.cpp
    equalizing/equalize.cpp equalizing/equalize_adaptive.cpp equalizing/equalize_classic.cpp
    equalizing/equalize_landmarks.cpp equalizing/equalize_levels.cpp equalizing/equalize_stored.cpp
    equalizing/equalizer.cpp
    solving/axis_flaws.cpp solving/cgls.cpp solving/fbp.cpp solving/project.cpp solving/reconstruction.cpp
    solving/roll.cpp solving/sirt.cpp solving/sirt_options.cpp solving/sirt_split.cpp solving/solve_observer.cpp
    solving/split_solve.cpp solving/tv.cpp solving/tv_sample.cpp
  USES algorithms files solvers)
if(SKBUILD)
  return()
endif()

tomobatch_library(stages COLD
  SOURCES arithmetic.cpp compare.cpp crop_and_bin.cpp export.cpp linearize.cpp minus_log.cpp noise.cpp normalize.cpp
    paganin.cpp preview.cpp registry.cpp remove_rings.cpp remove_zingers.cpp reorient.cpp resample.cpp save.cpp
    standardize.cpp window.cpp
  USES pictures tensor_stages)
