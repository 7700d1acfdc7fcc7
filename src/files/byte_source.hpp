#pragma once

#include <memory>

#include "files/file.hpp"

namespace tomobatch {

/// The bytes of a file, inflated if it is gzip. Gzip can only be read forwards.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual const fs::path& path() const = 0;
  virtual bool is_compressed() const = 0;
  /// Returns fewer bytes than asked for only at the end.
  virtual std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) = 0;
  /// Reads on to the end, where gzip keeps its checksum. Until this returns, what was read may be wrong.
  virtual void verify() = 0;

  /// Throws ItemError if the file ends too soon.
  void read(std::uint64_t offset, std::span<std::byte> to);
};

std::unique_ptr<ByteSource> plain_bytes_of(File file);
inline std::unique_ptr<ByteSource> open_plain_bytes(const fs::path& path) {
  return plain_bytes_of({path, File::Mode::read});
}

}  // namespace tomobatch
