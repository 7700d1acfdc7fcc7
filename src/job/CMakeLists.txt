tomobatch_library(job COLD
  SOURCES geometry_reader.cpp job.cpp job_tables.cpp overrides.cpp site.cpp templates.cpp
  USES stages)
