tomobatch_library(partition COLD
  SOURCES array.cpp conveyor.cpp cut.cpp operator.cpp slicewise_operator.cpp split_operator.cpp split_plan.cpp
    split_projection.cpp storage.cpp supersampling.cpp timetable.cpp whole_operator.cpp
  USES backend)
