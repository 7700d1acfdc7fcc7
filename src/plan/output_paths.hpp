#pragma once

#include "io/fingerprint.hpp"
#include "plan/item_plan.hpp"
#include "plan/items.hpp"

namespace tomobatch {

/// Where things are in an output directory. Work in progress is under .work, and never ends in .h5.
class OutputPaths {
 public:
  explicit OutputPaths(fs::path directory) : directory_(std::move(directory)) {}

  const fs::path& directory() const { return directory_; }
  fs::path result(const Item& item) const { return directory_ / (item.name + ".h5"); }
  fs::path index() const { return directory_ / "index.h5"; }
  fs::path report() const { return directory_ / "report.html"; }
  fs::path results_table() const { return directory_ / "results.csv"; }
  /// A preview's name goes behind it.
  std::string picture_prefix(const Item& item) const { return directory_ / (item.name + "_"); }
  fs::path panel(const Item& item) const { return directory_ / ".cards" / hash_of(item.name); }
  /// Those that the item shares with the others of its combination.
  fs::path batch_tallies(const Item& item) const {
    return directory_ /
           (item.swept.empty() ? ".cohort" : ".cohort-" + hash_of(fs::path(item.name).filename().string()));
  }
  fs::path lock() const { return directory_ / ".lock"; }

  fs::path work() const { return directory_ / ".work"; }
  /// Emptied by every run: what is here is either renamed or of no further use.
  fs::path temporary() const { return work() / "temporary"; }
  fs::path temporary(const std::string& name) const { return temporary() / (hash_of(name) + ".partial"); }
  fs::path temporary(const Item& item, const ItemPlan::WorkFile& file) const {
    return temporary(item.name + "//" + name_of(file));
  }
  fs::path side_copies() const { return work() / "side-files"; }

  /// For an item that takes several slabs.
  fs::path folder(const Item& item) const { return work() / hash_of(item.name); }
  fs::path journal(const Item& item) const { return folder(item) / "journal"; }
  fs::path partial(const Item& item) const { return folder(item) / "result.partial"; }
  fs::path inflated(const Item& item) const { return folder(item) / "input.raw"; }
  /// Exists once the item's exports have begun to get their names.
  fs::path naming_mark(const Item& item) const { return folder(item) / "naming"; }
  /// Any item may have these.
  fs::path staged_export(const Item& item, int stage, bool in_slabs) const {
    const std::string name = "export-" + std::to_string(stage);
    return in_slabs ? folder(item) / name : temporary(item.name + "//" + name);
  }
  fs::path checkpoints(const Item& item) const { return folder(item) / "checkpoints"; }
  fs::path checkpoints(const Item& item, Index volume, int stage) const {
    return checkpoints(item) / (std::to_string(volume) + "-" + std::to_string(stage));
  }
  fs::path work_file(const Item& item, const ItemPlan::WorkFile& file) const { return folder(item) / name_of(file); }

 private:
  static std::string name_of(const ItemPlan::WorkFile& file) {
    return std::array{"before-stage-", "preview-"}.at(static_cast<std::size_t>(file.kind)) +
           std::to_string(file.stage) + ".raw";
  }

  fs::path directory_;
};

}  // namespace tomobatch
