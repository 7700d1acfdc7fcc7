tomobatch_library(stages COLD
  SOURCES arithmetic.cpp cgls.cpp compare.cpp crop_and_bin.cpp equalize.cpp equalize_adaptive.cpp equalize_classic.cpp
    equalize_landmarks.cpp equalize_levels.cpp equalize_stored.cpp equalizer.cpp export.cpp fbp.cpp minus_log.cpp noise.cpp
    normalize.cpp preview.cpp project.cpp reconstruction.cpp registry.cpp remove_rings.cpp reorient.cpp resample.cpp
    save.cpp sirt.cpp standardize.cpp tv.cpp window.cpp
    axis_flaws.cpp linearize.cpp paganin.cpp remove_zingers.cpp roll.cpp
    counting.cpp piece.cpp plan_context.cpp run_context.cpp side.cpp side_placement.cpp sirt_options.cpp sirt_split.cpp
    solve_observer.cpp split_solve.cpp tv_sample.cpp
  USES algorithms pictures solvers)
