#include "report/result_rows.hpp"

#include <set>

#include "io/table_file.hpp"

namespace tomobatch {

std::string name_of(Figure figure) {
  constexpr std::array kNames{"center", "residual", "weight", "rmse", "psnr", "ssim", "min", "max", "mean"};
  return kNames.at(static_cast<std::size_t>(figure));
}

ResultFacts ResultFacts::read(const fs::path& result, const ResultInfo& info) {
  ResultFacts facts{.warnings = info.warnings};
  if (!info.centers.empty()) facts.figures[Figure::center] = info.centers;
  if (const std::optional<double> residual = read_last_residual(result)) facts.figures[Figure::residual] = {*residual};
  if (info.weight) facts.figures[Figure::weight] = {*info.weight};
  for (const auto& [name, score] : info.scores)
    facts.figures[*std::ranges::find(kFigures, name, [](Figure figure) { return name_of(figure); })] = {score};
  facts.figures.insert({{Figure::min, {info.min}}, {Figure::max, {info.max}}, {Figure::mean, {info.mean}}});
  return facts;
}

std::optional<double> ResultFacts::value(Figure figure) const {
  const auto found = figures.find(figure);
  return found != figures.end() && found->second.size() == 1 ? std::optional(found->second[0]) : std::nullopt;
}

JobColumns::JobColumns(std::span<const ResultRow> rows, const std::vector<std::string>& taken) {
  const auto add = [&](NamedCells ResultRow::*cells, std::map<std::string, std::size_t>& places) {
    for (const ResultRow& row : rows) {
      for (const auto& [title, cell] : row.*cells) {
        if (places.try_emplace(title, titles_.size()).second) titles_.push_back(title);
      }
    }
  };
  add(&ResultRow::swept, swept_);
  add(&ResultRow::columns, columns_);

  std::set<std::string> keys(taken.begin(), taken.end());
  std::vector<std::string*> clashing;  // renamed last, so that a column called table_status keeps its title
  for (std::string& title : titles_) {
    if (!keys.insert(column_key(title)).second) clashing.push_back(&title);
  }
  for (std::string* title : clashing) {
    while (!keys.insert(column_key(*title)).second) title->insert(0, "table_");
  }
}

std::vector<std::string> JobColumns::cells_of(const ResultRow& row) const {
  std::vector<std::string> cells(titles_.size());
  for (const auto& [key, value] : row.swept) cells[swept_.at(key)] = value;
  for (const auto& [title, cell] : row.columns) cells[columns_.at(title)] = cell;
  return cells;
}

}  // namespace tomobatch
