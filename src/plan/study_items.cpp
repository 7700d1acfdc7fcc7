#include "plan/study_items.hpp"

#include <fmt/format.h>

#include <map>

namespace tomobatch {
namespace {

constexpr double kMostResults = 1e6;
constexpr std::size_t kMostRowsNamed = 20;

std::string hint_for(const std::string& typed, const std::vector<Item>& inputs) {
  const std::string stem = without_data_extension(typed);
  std::vector<std::string> names;
  for (const Item& input : inputs) {
    if (input.name == stem || input.name.starts_with(typed + "/") || typed.ends_with("/" + input.name))
      return fmt::format("Did you mean '{}'?", input.name);
    names.push_back(input.name);
  }
  const std::string near = suggest(typed, names);
  return near.ends_with('?') ? near : fmt::format("The items have names such as '{}'", names.front());
}

void assign_rows(const TableFile& table, std::vector<Item>& inputs) {
  std::map<std::string, Item*> by_name;
  for (Item& input : inputs) {
    by_name[input.name] = &input;
    for (const TableFile::Column& column : table.columns) input.columns.emplace_back(column.title, "");
  }
  Mistakes mistakes;
  std::size_t strangers = 0;
  for (std::size_t place = 0; place < table.rows.size(); ++place) {
    const TableFile::Row& row = table.rows[place];
    if (const auto found = by_name.find(row.item); found != by_name.end()) {
      found->second->row = place;
      for (std::size_t column = 0; column < row.cells.size(); ++column)
        found->second->columns[column].second = row.cells[column];
    } else if (++strangers <= kMostRowsNamed) {
      mistakes.add(table.place(row.number), "item",
                   fmt::format("no input has the name '{}'. {}", row.item, hint_for(row.item, inputs)));
    }
  }
  if (strangers > kMostRowsNamed)
    mistakes.add(table.path, "item", fmt::format("{} more rows name no input", strangers - kMostRowsNamed));
  mistakes.raise();
}

}  // namespace

std::vector<Item> items_of_study(const Study& study, std::vector<Item> inputs) {
  if (study.table) assign_rows(*study.table, inputs);
  const Sweep& sweep = study.sweep;
  if (sweep.empty()) return inputs;
  const double results = sweep.combinations() * static_cast<double>(inputs.size());
  if (results > kMostResults) {
    throw JobError(
        fmt::format("{}: sweep: {:.0f} combinations of {} make more than a million results. Sweep fewer values",
                    sweep.where(), sweep.combinations(), count_of(std::ssize(inputs), "item")));
  }
  std::vector<Item> items;
  items.reserve(static_cast<std::size_t>(results));
  for (const Item& input : inputs) {
    for (Index combination = 0; combination < static_cast<Index>(sweep.combinations()); ++combination) {
      Item& item = items.emplace_back(input);
      item.name += "/" + sweep.name_of(combination);
      item.combination = combination;
      item.swept = sweep.values_of(combination);
    }
  }
  return items;
}

}  // namespace tomobatch
