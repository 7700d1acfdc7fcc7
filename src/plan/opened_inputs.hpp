#pragma once

#include "io/file_watch.hpp"
#include "plan/items.hpp"
#include "plan/recent.hpp"

namespace tomobatch {

/// An item's header, and its files as they were when that was read.
struct OpenedInput {
  InputFile header;  // without the lists of its files
  FileWatch files;
  std::string fingerprint;
  std::map<std::string, std::string> linked;  // the fingerprints of further files, by companion; "" for its values
};

/// Keeps the last few headers, since a header may take all files or pages to read.
class OpenedInputs {
 public:
  explicit OpenedInputs(const Job& job) : job_(job) {}

  /// Any thread may call it. Throws ItemError.
  std::shared_ptr<const OpenedInput> open(const Item& item);

 private:
  const Job& job_;
  Recent<OpenedInput> recent_;  // by the item's path
};

}  // namespace tomobatch
