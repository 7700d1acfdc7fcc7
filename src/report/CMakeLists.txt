# The page's style and script become strings. Its policy names the script's hash, so that no other can run.
file(READ page.css style)
file(READ sort.js script)
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/sort.js script_hash)
configure_file(page_assets.hpp.in page_assets.hpp @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.css sort.js)

tomobatch_library(report COLD
  SOURCES chart.cpp html.cpp outliers.cpp panel.cpp report_page.cpp report_table.cpp result_rows.cpp results_csv.cpp
    sweep_plots.cpp
  USES pictures)
target_include_directories(tomobatch_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
