tomobatch_library(job COLD
  SOURCES geometry_reader.cpp job.cpp job_reader.cpp job_tables.cpp overrides.cpp site.cpp sweep.cpp templates.cpp
  USES stages)
