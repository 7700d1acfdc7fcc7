#include "core/log.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <mutex>

namespace tomobatch::log {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
std::mutex mutex;
std::string status;

// File names and job text end up in messages, and must not steer the terminal.
std::string printable(std::string_view message) {
  std::string text(message);
  for (char& letter : text) {
    if (letter != '\n' && static_cast<unsigned char>(letter) < ' ') letter = '?';
  }
  return text;
}

void print(std::ostream& stream, std::string_view prefix, std::string_view message) {
  const std::scoped_lock lock(mutex);
  if (!status.empty()) std::cout << kEraseLine << std::flush;
  stream << std::string(prefix) + printable(message) + '\n' << std::flush;
  if (!status.empty()) std::cout << status << std::flush;
}

}  // namespace

void note(std::string_view message) { print(std::cout, "", message); }
void warning(std::string_view message) { print(std::cerr, "warning: ", message); }
void error(std::string_view message) { print(std::cerr, "error: ", message); }

bool is_terminal() {
  if (isatty(STDOUT_FILENO) != 1) return false;
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return true;
  // mpirun gives each rank a terminal even when its own output goes to a file.
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink("/proc/" + std::to_string(getppid()) + "/fd/1", ignored);
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

void set_status(std::string line) {
  const std::scoped_lock lock(mutex);
  if (line == status) return;
  status = std::move(line);
  std::cout << kEraseLine << status << std::flush;
}

}  // namespace tomobatch::log
