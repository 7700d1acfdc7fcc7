#pragma once

#include "io/signature.hpp"
#include "job/job.hpp"
#include "job/templates.hpp"

namespace tomobatch {

/// The files that one export stage writes of one item. They are *staged* in a work folder, where slabs fill them, and
/// get their names together, just before the result does.
class Export {
 public:
  /// Throws JobError or ItemError if the templates cannot be filled, and JobError if the name is not a free one below
  /// the directory.
  Export(const Settings& settings, const StageTraits& traits, const Templates& templates, const fs::path& directory,
         const std::string& item);

  /// Must come before anything is written.
  void sign(const std::string& recipe);

  /// For a range of integers that the stage has yielded.
  ImageFile image(const Tally& yield = {}) const;
  /// The same, unless that is made from a plain file once all values are there.
  ImageFile staged(const Tally& yield = {}) const;
  bool is_staged_as_it_is() const { return image_.format != ImageFile::Format::nifti_gzip && !converts_last_; }
  bool converts_last() const { return converts_last_; }
  static fs::path staged_path(const fs::path& folder, Index file) { return folder / std::to_string(file); }

  Index files() const { return image_.files(); }
  /// With the further slices of a longer run that they replace.
  Index files_touched() const;
  fs::path path_of(Index file) const;
  /// With ? for the number of a slice.
  fs::path pattern() const { return before_ + marks_ + after_; }
  /// Before compression.
  std::uint64_t bytes() const { return bytes_of(image_); }
  /// Beside that, while the item is under way.
  std::uint64_t scratch_bytes() const { return is_staged_as_it_is() ? 0 : bytes_of(staged()); }

  /// Whether a run wrote it for this result, by any recipe.
  bool is_own(Index file) const;
  /// Whether something else has its name, or that of a folder on the way.
  bool is_taken(Index file) const;
  bool is_complete(const std::string& recipe) const;

 private:
  static std::uint64_t bytes_of(const ImageFile& image) { return image.files() * image.array().end_offset(); }

  ImageFile image_;
  Signature signature_;
  bool converts_last_;
  std::string before_;  // from the root on
  std::string marks_;
  std::string after_;
};

}  // namespace tomobatch
