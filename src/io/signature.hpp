#pragma once

#include <optional>

#include "files/file.hpp"

namespace tomobatch {

/// What an export says of itself in its header. Each part is a hash.
struct Signature {
  std::string input;   // the item's name
  std::string folder;  // of the file, below the output directory
  std::string result;  // the name of its result, of which a sweep has several for an input
  std::string recipe;

  /// Both paths must have their links resolved.
  static std::string folder_of(const fs::path& directory, const fs::path& file);
  /// Nothing if the path is no regular file that can be read and has one.
  static std::optional<Signature> in(const fs::path& path);

  /// Always of one length.
  std::string text() const;
  bool has_owner_of(const Signature& other) const {
    return input == other.input && folder == other.folder && result == other.result;
  }
};

}  // namespace tomobatch
