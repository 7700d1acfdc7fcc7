#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/parameters.hpp"
#include "geometry/scan_spec.hpp"
#include "io/input_file.hpp"
#include "stages/common/side.hpp"

namespace tomobatch {

/// A file that a job names, and which of a scan's frames are taken from it.
using SideKey = std::pair<std::string, Role>;
/// The setting must name a file.
SideKey side_key(const Settings& settings, std::string_view key);

/// How an item's plan reads its files, beyond what their headers say. It goes into the recipe.
struct InputUse {
  std::set<std::string> companions;
  std::vector<std::string> notes;  // as InputFile::reading

  /// Throws ItemError if the item has flats, darks or angles of that name that cannot be read.
  void take(const InputFile& item, const std::string& companion, std::vector<std::string>& warnings);
};

/// What a stage is planned from.
struct PlanContext {
  const Settings& settings;
  const Layout& input;
  const ScanSpec& geometry;
  const InputFile& item;
  const std::map<SideKey, InputFile>& files;   // every file that the job names
  const std::map<std::string, Layout>& saved;  // so far
  /// For the names of its tables and attributes: "_1", "_2" and so on if a later stage has the same, else empty.
  std::string suffix;
  std::vector<std::string>& warnings;
  InputUse& use;
  bool is_only_item = false;     // that the job can name
  bool has_masked_rays = false;  // by the stage before, which has taken over `sinogram_mask`

  const InputFile& file_at(std::string_view key) const { return files.at(side_key(settings, key)); }
  /// The file or the saved image at `key`, if any. It must have the shape of `layout`, or of one slice of it. One that
  /// lies on the layout's grid with flipped or permuted axes is turned to it. After reorient or resample, it may also
  /// lie on the grid that the data started on, or was saved on, and then takes the same steps.
  SideFile side_file(std::string_view key, const Layout& layout, bool follows_output = false) const;
  /// The file at `key`, or else the item's `own`. It must hold detector frames like the input's, in any number: as they
  /// are now, or as they were before crop and bin. It is then cropped alike. Nothing for a number.
  SideFile frames(std::string_view key, const std::optional<StoredArray>& own) const;
  /// Throws MismatchError.
  [[noreturn]] void mismatch(std::string_view key, const std::string& message) const;
};

}  // namespace tomobatch
