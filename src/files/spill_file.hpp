#pragma once

#include "files/file.hpp"
#include "partition/storage.hpp"

namespace tomobatch {

/// A rank's own file. It has no name while it is in use, so its space is free again however the process ends.
class UnnamedSpillFile final : public SpillFile {
 public:
  explicit UnnamedSpillFile(const fs::path& path) : file_(path, File::Mode::create) { remove_tree(path); }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override { file_.write(offset, bytes); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    if (file_.read_some(offset, bytes) < bytes.size())
      throw ResourceError(file_.path().string() + ": it has lost what was written to it");
  }

 private:
  File file_;
};

}  // namespace tomobatch
