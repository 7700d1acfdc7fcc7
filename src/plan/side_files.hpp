#pragma once

#include "io/file_watch.hpp"
#include "job/job.hpp"

namespace tomobatch {

/// The files that a job's stages name, opened once.
class SideFiles {
 public:
  /// Those of all items. Plans read a compressed one from a plain copy in `copies`. Throws JobError.
  SideFiles(const Job& job, const fs::path& copies);
  /// Those of one item's job. It reads the ones that are not `common` as it reads its input, and adds to `problems`
  /// for each of its own that cannot be read.
  SideFiles(const Job& job, const SideFiles& common, std::vector<std::string>& problems);

  const std::map<SideKey, InputFile>& headers() const { return headers_; }
  /// What stands for the file in a recipe, under this key.
  std::string recipe_lines(const SideKey& side, const std::string& key) const;
  /// All that they are read from, but the common ones of an item.
  const std::vector<fs::path>& files() const { return files_; }

  const std::vector<FileWatch>& in_place() const { return in_place_; }

  /// One rank must do this before any work. Throws ResourceError.
  void make_copies() const;
  std::uint64_t missing_copy_bytes() const;
  /// Throws ResourceError if a file that is read in place is no longer the one in the recipe.
  void require_unchanged() const;

 private:
  struct Marks {
    std::string fingerprint;
    std::string linked;
  };
  struct Original {
    StoredArray array;
    FileWatch watch;
  };

  void add(const SideKey& key, InputFile file, const std::optional<fs::path>& copies);

  std::optional<std::size_t> host_memory_;
  std::map<SideKey, InputFile> headers_;
  std::map<SideKey, Marks> marks_;
  std::vector<fs::path> files_;
  std::map<fs::path, Original> originals_;  // by the path of their plain copy
  std::vector<FileWatch> in_place_;
};

}  // namespace tomobatch
