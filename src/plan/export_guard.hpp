#pragma once

#include "plan/exports.hpp"

namespace tomobatch {

/// Finds an export that would have the name of another, of an input or of any other output. A batch may have millions
/// of slices, so it keeps only hashes. All paths must have the links among their folders resolved.
class ExportGuard {
 public:
  void add_input(const fs::path& path) { add(path, Kind::input, 0); }
  void add_output(const fs::path& path) { add(path, Kind::output, 0); }
  void add_output_folder(const fs::path& path) { add(path, Kind::output_folder, 0); }
  /// `folder` is that of its files, below `directory`. `owner` is for the message.
  void add(const Export& files, const fs::path& folder, const fs::path& directory, const std::string& owner);

  /// What is wrong, if anything.
  std::optional<std::string> find_clash();

 private:
  enum class Kind { file, folder, input, output, output_folder };
  struct Name {
    std::size_t hash;
    Kind kind;
    std::uint32_t owner;

    std::tuple<std::size_t, Kind, std::uint32_t> order() const { return {hash, kind, owner}; }
  };

  void add(const fs::path& path, Kind kind, std::size_t owner);
  std::optional<std::string> clash_of(const Name& first, const Name& second) const;

  std::vector<Name> names_;
  std::vector<std::string> owners_;
};

}  // namespace tomobatch
