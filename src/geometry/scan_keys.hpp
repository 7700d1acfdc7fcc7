#pragma once

#include "core/parameters.hpp"
#include "geometry/scan_spec.hpp"

namespace tomobatch {

const ParameterTable& geometry_keys();
const ParameterTable& angle_keys();

/// For the files of angles or vectors.
struct GeometryFiles {
  const std::filesystem::path& folder;
  const OwnFile& own_file;
  /// Lists them, with their unit if the file states it. Both throw JobError.
  std::function<void(const std::filesystem::path& file, AngleSpec& angles)> read_angles;
  std::function<std::vector<double>(const std::filesystem::path& file)> read_vectors;
  /// Takes what is wrong with a file's content.
  std::function<void(const std::string& where, const std::string& field, const std::string& message)> report;
};

/// A job's geometry section, with the files that it names.
ScanSpec read_geometry(const Settings& given, const GeometryFiles& files, Mistakes& mistakes);

/// Whether it has nothing of the angles but 'unit: radians', which is then that of an input's own.
bool has_own_radians(const Settings& given);

}  // namespace tomobatch
