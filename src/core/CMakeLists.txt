tomobatch_library(core SOURCES error.cpp log.cpp memory_pool.cpp parameters.cpp stop.cpp text.cpp PRIVATE Threads::Threads)
