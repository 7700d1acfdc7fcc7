tomobatch_library(pictures
  SOURCES colours.cpp picture_files.cpp planes.cpp preview.cpp
  USES io)
