#pragma once

#include <string>
#include <string_view>

/// Messages for a person. Notes and the progress bar go to standard output, warnings and errors to standard error.
namespace tomobatch::log {

void note(std::string_view message);
void warning(std::string_view message);
void error(std::string_view message);

bool is_terminal();
/// Keeps `line` below all messages until it is replaced; empty removes it. For terminals only.
void set_status(std::string line);

}  // namespace tomobatch::log
