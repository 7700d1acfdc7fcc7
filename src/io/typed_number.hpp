#pragma once

#include <optional>
#include <string>

namespace tomobatch {

/// A number as a spreadsheet may show it, such as 295,5 or 1 000 or 1,234.5, read with each decimal mark. Each reading
/// is spelled as a job file would, and is missing if the text is no number with that mark.
struct TypedNumber {
  std::optional<std::string> with_point;
  std::optional<std::string> with_comma;

  static TypedNumber of(std::string_view text);
};

}  // namespace tomobatch
