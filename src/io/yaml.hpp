#pragma once

#include <string>

#include "core/value.hpp"
#include "files/file.hpp"

namespace tomobatch {

/// Reads one document, with anchors and merge keys resolved. Throws JobError with the line and the cause.
Value load_yaml(const fs::path& path);
/// `origin` stands in messages in place of a file name.
Value parse_yaml(const std::string& text, const std::string& origin);
std::string to_yaml(const Value& value);

}  // namespace tomobatch
