#include "io/file_watch.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/fingerprint.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kFewFiles = 8;

}  // namespace

FileWatch::FileWatch(std::vector<fs::path> files) {
  State state{std::move(files)};
  for (const fs::path& file : state.files) {
    state.stamps.push_back(stamp_of(file));
    // Of a long list, sizes and times have to do.
    if (state.fingerprints.size() < kFewFiles) state.fingerprints.push_back(fingerprint_of(file));
  }
  state_ = std::make_shared<State>(std::move(state));
}

std::string FileWatch::fingerprint() const {
  if (files().empty()) return "";
  if (files().size() == 1) return "a file of " + state_->fingerprints[0];
  return fmt::format("{} files with the hash {}", files().size(),
                     hash_of(join(state_->stamps, "") + join(state_->fingerprints, "")));
}

std::optional<fs::path> FileWatch::changed(bool all) const {
  for (std::size_t place = 0; place < files().size() && (all || place < kFewFiles); ++place) {
    const fs::path& file = files()[place];
    try {
      if (stamp_of(file) != state_->stamps[place] ||
          (all && place < kFewFiles && fingerprint_of(file) != state_->fingerprints[place]))
        return file;
    } catch (const ItemError&) {
      return file;
    }
  }
  return std::nullopt;
}

}  // namespace tomobatch
