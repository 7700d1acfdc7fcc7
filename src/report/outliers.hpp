#pragma once

#include "report/result_rows.hpp"

namespace tomobatch {

/// For each row, the figures by which it stands out from the finished rows of its combination, each with their median.
using Outliers = std::vector<std::map<Figure, double>>;
Outliers find_outliers(std::span<const ResultRow> rows);

/// The rule, as the report states it.
std::string outlier_rule(bool is_sweep);

}  // namespace tomobatch
