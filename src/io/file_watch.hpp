#pragma once

#include <memory>
#include <vector>

#include "files/file.hpp"

namespace tomobatch {

/// Some files as they once were. Copies share the list.
class FileWatch {
 public:
  FileWatch() = default;
  /// Throws ItemError if one cannot be examined.
  explicit FileWatch(std::vector<fs::path> files);

  const std::vector<fs::path>& files() const { return state_->files; }
  /// Changes when one of the files does. Empty if there are none.
  std::string fingerprint() const;
  /// The first that has changed or is gone. Unless `all`, it takes only the sizes and times of the first few.
  std::optional<fs::path> changed(bool all) const;

 private:
  struct State {
    std::vector<fs::path> files;
    std::vector<std::string> stamps;
    std::vector<std::string> fingerprints;  // of the first few
  };
  std::shared_ptr<const State> state_ = std::make_shared<State>();
};

}  // namespace tomobatch
