#include "plan/exports.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "io/fingerprint.hpp"
#include "plan/items.hpp"

namespace tomobatch {
namespace {

void require_free_place(const fs::path& path, const fs::path& directory, const std::string& place) {
  std::error_code ignored;
  const fs::path real = fs::weakly_canonical(path.parent_path(), ignored);
  if (!is_below(directory, path) || (!real.empty() && !is_below(directory, real / path.filename()))) {
    throw JobError(fmt::format("{}: {} lies outside the output directory. Name a file below it, such as {{item}}/x.nii",
                               place, (real / path.filename()).string()));
  }
  const fs::path top = *path.lexically_relative(directory).begin();
  if (top == ".work" || top == ".cards" || top == ".lock" || top.string().starts_with(".cohort"))
    throw JobError(fmt::format("{}: {} is the run's own. Choose another folder", place, (directory / top).string()));
}

}  // namespace

Export::Export(const Settings& settings, const StageTraits& traits, const Templates& templates,
               const fs::path& directory, const std::string& item)
    : image_(traits.exports.value()), converts_last_(traits.converts_last) {
  const std::string typed = expand_path(settings.text("file"));
  const std::size_t first = std::min(typed.find('?'), typed.size());
  marks_ = typed.substr(first, typed.find_first_not_of('?', first) - first);
  const std::string place = settings.place("file");
  // A ? that a template brings is a letter like any other.
  after_ = templates.fill(typed.substr(first + marks_.size()), place);
  before_ = (directory / (templates.fill(typed.substr(0, first), place) + marks_)).lexically_normal();
  before_.resize(before_.size() - marks_.size());
  if (after_.find('/') != std::string::npos)
    throw JobError(place + ": a template after the ? has a slash. Put it before them");
  require_free_place(pattern(), directory, place);
  std::error_code ignored;
  const fs::path real = fs::weakly_canonical(pattern().parent_path(), ignored) / pattern().filename();
  signature_ = {hash_of(item), Signature::folder_of(directory, real), hash_of(templates.item)};
  image_.signature = signature_.text();
}

void Export::sign(const std::string& recipe) {
  signature_.recipe = hash_of(recipe);
  image_.signature = signature_.text();
}

bool Export::is_own(Index file) const {
  const std::optional<Signature> found = Signature::in(path_of(file));
  return found && found->has_owner_of(signature_);
}

ImageFile Export::image(const Tally& yield) const {
  ImageFile image = image_;
  image.range = {yield.low, yield.high};
  return image;
}

ImageFile Export::staged(const Tally& yield) const {
  ImageFile plain = image(yield);
  if (!is_staged_as_it_is()) plain.format = ImageFile::Format::nifti;
  if (converts_last_) plain.integers.reset();
  return plain;
}

fs::path Export::path_of(Index file) const { return before_ + numbered(marks_, file) + after_; }

Index Export::files_touched() const {
  Index end = files();
  while (!marks_.empty() && is_own(end)) ++end;
  return end;
}

bool Export::is_taken(Index file) const {
  std::error_code error;
  const bool exists = fs::exists(fs::symlink_status(path_of(file), error));
  return exists ? !is_own(file) : error == std::errc::not_a_directory;
}

bool Export::is_complete(const std::string& recipe) const {
  const std::string wanted = hash_of(recipe);
  for (Index file = 0; file < files(); ++file) {
    const std::optional<Signature> found = Signature::in(path_of(file));
    if (!found || !found->has_owner_of(signature_) || found->recipe != wanted || !image_.is_whole(path_of(file)))
      return false;
  }
  return true;
}

}  // namespace tomobatch
