#include "io/fingerprint.hpp"

#include <fmt/chrono.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cerrno>
#include <vector>

#include "core/error.hpp"

namespace tomobatch {

std::string hash_of(std::span<const std::byte> bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::string stamp_of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw_file_error(path, "examine it", errno);
  return fmt::format("{} {}.{} ", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string fingerprint_of(const fs::path& path) {
  const File file(path, File::Mode::read);
  const struct stat status = file.status();
  const std::size_t end_bytes = std::min<std::size_t>(status.st_size, 16 << 10);
  std::vector<std::byte> ends(2 * end_bytes);
  file.read_some(0, std::span(ends).first(end_bytes));
  file.read_some(status.st_size - end_bytes, std::span(ends).last(end_bytes));
  return fmt::format("{} bytes, modified {:%F %T}.{:09} UTC, sample {}", status.st_size,
                     fmt::gmtime(status.st_mtim.tv_sec), status.st_mtim.tv_nsec, hash_of(ends));
}

}  // namespace tomobatch
