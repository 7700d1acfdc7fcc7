#pragma once

#include "pipeline/job.hpp"

namespace tomobatch {

/// One input.
struct Item {
  std::string name;
  std::string path;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(name, path);
  }
};

/// The job's inputs, each once. Throws JobError if a pattern matches nothing or names collide.
std::vector<Item> list_items(const Job& job);

/// Where things are in an output directory. Work in progress is under .work, and never ends in .h5.
class OutputPaths {
 public:
  explicit OutputPaths(fs::path directory) : directory_(std::move(directory)) {}

  const fs::path& directory() const { return directory_; }
  fs::path result(const Item& item) const { return directory_ / (item.name + ".h5"); }
  fs::path index() const { return directory_ / "index.h5"; }
  fs::path lock() const { return directory_ / ".lock"; }

  fs::path work() const { return directory_ / ".work"; }
  /// Emptied by every run: what is here is either renamed or of no further use.
  fs::path temporary() const { return work() / "temporary"; }
  fs::path temporary(const std::string& name) const { return temporary() / (hash_of(name) + ".partial"); }
  fs::path side_copies() const { return work() / "side-files"; }

  /// For an item that takes several slabs.
  fs::path folder(const Item& item) const { return work() / hash_of(item.name); }
  fs::path journal(const Item& item) const { return folder(item) / "journal"; }
  fs::path partial(const Item& item) const { return folder(item) / "result.partial"; }
  fs::path inflated(const Item& item) const { return folder(item) / "input.raw"; }
  fs::path scratch(const Item& item, int stage) const {
    return folder(item) / ("before-stage-" + std::to_string(stage) + ".raw");
  }

 private:
  fs::path directory_;
};

}  // namespace tomobatch
