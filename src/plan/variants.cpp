#include "plan/variants.hpp"

#include "plan/recipe.hpp"

namespace tomobatch {

Variants::Variants(const Job& job, const SideFiles& common)
    : job_(job), common_(common), only_(job.study->lets_items_differ() ? nullptr : make(job)) {}

std::shared_ptr<const Variant> Variants::make(Job job, const fs::path& item_folder) const {
  std::vector<std::string> problems = job.problems;
  SideFiles side_files(job, common_, problems);
  std::string recipe = problems.empty() ? recipe_of(job, side_files) : "";
  // Masks that were unpacked together can agree in their size, their time and both their ends.
  std::vector<std::string> own_files;
  for (const NamedFile& file : job.own_files) own_files.push_back(fs::path(file.path).lexically_proximate(item_folder));
  if (!own_files.empty()) recipe += "the item's own files, from its folder: " + join(own_files, ", ") + "\n";
  return std::make_shared<const Variant>(
      Variant{std::move(job), std::move(side_files), join(problems, "; "), std::move(recipe)});
}

std::shared_ptr<const Variant> Variants::of(const Item& item) {
  if (only_) return only_;
  const bool is_its_own = job_.study->has_templates || item.row;
  return recent_.get(is_its_own ? item.name : "/" + std::to_string(item.combination), [&] {
    return make(job_for(job_, item.templates(), item.row, item.combination), item.templates().dir);
  });
}

}  // namespace tomobatch
