#include "plan/variants.hpp"

#include "plan/recipe.hpp"

namespace tomobatch {

Variants::Variants(const Job& job, const SideFiles& common)
    : job_(job), common_(common), only_(job.study->lets_items_differ() ? nullptr : make(job)) {}

std::shared_ptr<const Variant> Variants::make(Job job) const {
  std::vector<std::string> problems = job.problems;
  SideFiles side_files(job, common_, problems);
  std::string recipe = problems.empty() ? recipe_of(job, side_files) : "";
  return std::make_shared<const Variant>(
      Variant{std::move(job), std::move(side_files), join(problems, "; "), std::move(recipe)});
}

std::shared_ptr<const Variant> Variants::of(const Item& item) {
  if (only_) return only_;
  const bool is_its_own = job_.study->has_templates || item.row;
  return recent_.get(is_its_own ? item.name : "/" + std::to_string(item.combination),
                     [&] { return make(job_for(job_, item.templates(), item.row, item.combination)); });
}

}  // namespace tomobatch
