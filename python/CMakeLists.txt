find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS bindings.cpp)
target_compile_options(nanobind-static PRIVATE -w) # its sources are not ours to mend
target_link_libraries(_core PRIVATE tomobatch_library ${TOMOBATCH_FMT})
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
target_compile_definitions(_core PRIVATE TOMOBATCH_VERSION="${PROJECT_VERSION}")
install(TARGETS _core LIBRARY DESTINATION tomobatch)
