#include "plan/pools.hpp"

#include <fmt/format.h>

#include "io/fingerprint.hpp"
#include "plan/recipe.hpp"

namespace tomobatch {
namespace {

/// Each item may have its own mask.
std::string pooled_settings(const ItemPlan& plan) {
  std::string text;
  for (const Pass& pass : plan.passes) {
    if (!plan.spans_batch(pass)) continue;
    const Settings& settings = plan.variant->job.stages[pass.end_stage].settings;
    text += fmt::format("{}:", pass.end_stage);
    for (const Parameter& parameter : settings.table()) {
      if (!settings.has(parameter.key) || parameter.names_file()) continue;
      text += fmt::format(" {}={}{}", parameter.key, settings.text(parameter.key),
                          join(settings.texts(parameter.key), ","));
    }
  }
  return text;
}

void fingerprint_pool(const Batch& batch, Pool& pool) {
  std::string inputs;
  std::string linked;
  std::string recipes;
  const std::string* first = nullptr;
  bool recipes_differ = false;
  Index count = 0;
  for (const std::size_t place : pool.entries) {
    const Entry& entry = batch.entries[place];
    if (entry.state != Entry::State::pending) continue;
    const auto [own_linked, own] = split_off_linked(entry.fingerprint);
    inputs = hash_of(inputs += own);
    if (!own_linked.empty()) linked = hash_of(linked += own_linked);
    const std::string& recipe = batch.shape_of(entry).job_recipe;
    recipes = hash_of(recipes += recipe);
    if (count++ == 0) first = &recipe;
    recipes_differ = recipes_differ || recipe != *first;
  }
  if (first == nullptr) return;
  pool.fingerprint = fmt::format("{} with the hash {}{}{}", count_of(count, "input"), inputs,
                                 recipes_differ ? ", and their own settings and files with the hash " + recipes : "",
                                 linked_line("the batch", linked));
  pool.recipe = whole_recipe(*first, "", pool.fingerprint);
}

}  // namespace

void PoolFinder::add(const Item& item, const ItemPlan& plan) {
  const Terms own{item.name, {is_colour(plan.start.pixel), plan.group_volumes}, pooled_settings(plan)};
  terms_.resize(std::max<std::size_t>(terms_.size(), item.combination + 1));
  std::optional<Terms>& known = terms_[item.combination];
  if (!known) known = own;
  const std::string file = plan.variant->job.file;
  if (!own.settings.empty() && own.kind != known->kind)
    throw JobError(file + ": 'scope: batch' cannot give colour and grey inputs one map. Run them as two jobs");
  if (own.settings != known->settings) {
    throw JobError(
        fmt::format("{}: {} and {} differ in the settings of a stage that pools the batch. Give them the same, or run "
                    "them as two jobs",
                    file, known->first_item, item.name));
  }
}

void PoolFinder::finish(Batch& batch) const {
  for (std::size_t place = 0; place < batch.entries.size(); ++place) {
    const Index combination = batch.entries[place].item.combination;
    batch.pools.resize(std::max<std::size_t>(batch.pools.size(), combination + 1));
    batch.pools[combination].entries.push_back(place);
  }
  for (std::size_t place = 0; place < terms_.size(); ++place) {
    if (terms_[place] && !terms_[place]->settings.empty()) fingerprint_pool(batch, batch.pools[place]);
  }
}

}  // namespace tomobatch
