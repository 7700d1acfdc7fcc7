#include "files/byte_source.hpp"

#include "core/error.hpp"

namespace tomobatch {
namespace {

class PlainBytes final : public ByteSource {
 public:
  explicit PlainBytes(File file) : file_(std::move(file)) {}

  const fs::path& path() const override { return file_.path(); }
  bool is_compressed() const override { return false; }
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override { return file_.read_some(offset, to); }
  void verify() override {}

 private:
  File file_;
};

}  // namespace

void ByteSource::read(std::uint64_t offset, std::span<std::byte> to) {
  if (read_some(offset, to) == to.size()) return;
  throw ItemError(path().string() +
                  ": the file is truncated: it ends before its data does. Copy it again from its source");
}

std::unique_ptr<ByteSource> plain_bytes_of(File file) { return std::make_unique<PlainBytes>(std::move(file)); }

}  // namespace tomobatch
