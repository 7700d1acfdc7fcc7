tomobatch_library(job COLD
  SOURCES job.cpp job_reader.cpp job_tables.cpp overrides.cpp site.cpp sweep.cpp templates.cpp
  USES stages)
