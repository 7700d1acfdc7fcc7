tomobatch_library(stages
  SOURCES equalize.cpp minus_log.cpp normalize.cpp registry.cpp sirt.cpp stage.cpp
  USES algorithms io)
