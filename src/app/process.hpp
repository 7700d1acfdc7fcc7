#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tomobatch {

/// The words as a shell command in which each stays one word of plain text.
std::string shell_command(const std::vector<std::string>& words);

/// Becomes the program, so that its signals and exit status are this process's. Returns only by throwing.
[[noreturn]] void replace_process(const std::vector<std::string>& words,
                                  const std::optional<std::string>& standard_input = {});

}  // namespace tomobatch
