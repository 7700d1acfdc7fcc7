#pragma once

#include <functional>

#include "report/outliers.hpp"

namespace tomobatch {

/// Gives `add` the table of all results as HTML, in pieces. Its rows come in `order`, and link to the ids "rN". A
/// column that has nothing in it is left out.
void add_report_table(std::span<const ResultRow> rows, std::span<const std::size_t> order, const Outliers& outliers,
                      const std::function<void(std::string_view html)>& add);

}  // namespace tomobatch
