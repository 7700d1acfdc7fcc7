tomobatch_library(plan COLD
  SOURCES batch.cpp item_plan.cpp items.cpp memory_plan.cpp passes.cpp planner.cpp recipe.cpp teams.cpp warning_counts.cpp
    input_guard.cpp item_geometry.cpp opened_inputs.cpp plain_copy.cpp pooled_frames.cpp side_files.cpp export_guard.cpp
    exports.cpp pools.cpp study_items.cpp variants.cpp
  USES job report)
