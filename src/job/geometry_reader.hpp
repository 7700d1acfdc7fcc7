#pragma once

#include "core/parameters.hpp"
#include "geometry/scan_spec.hpp"

namespace tomobatch {

/// For the files of angles or vectors.
struct GeometryFiles {
  const std::filesystem::path& folder;
  const OwnFile& own_file;
  std::vector<std::filesystem::path>& read;
  /// Takes what is wrong with a file's content.
  std::function<void(const std::string& where, const std::string& field, const std::string& message)> report;
};

/// A job's geometry section, with the files that it names.
ScanSpec read_geometry(const Settings& given, const GeometryFiles& files, Mistakes& mistakes);

/// Whether it has nothing of the angles but 'unit: radians', which is then that of an input's own.
bool has_own_radians(const Settings& given);

}  // namespace tomobatch
