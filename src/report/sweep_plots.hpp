#pragma once

#include "report/result_rows.hpp"

namespace tomobatch {

/// As HTML: for each swept key a plot of each score against it, with a curve for each value of the other keys and the
/// mean over the finished items as its points. Empty if nothing was swept or nothing is done.
std::string sweep_plots(std::span<const ResultRow> rows);

}  // namespace tomobatch
