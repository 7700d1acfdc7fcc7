tomobatch_library(run COLD
  SOURCES dispatcher.cpp item_files.cpp progress.cpp reporting.cpp run_batch.cpp running_group.cpp running_task.cpp
    scheduler.cpp split_run.cpp worker.cpp export_slab.cpp item_exports.cpp
  USES resume)
