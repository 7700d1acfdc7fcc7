#include "io/inflate.hpp"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/error.hpp"
#include "files/interrupt.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kLargestStep = 4 << 20;  // between safe points

class GzipBytes final : public ByteSource {
 public:
  GzipBytes(File file, std::uint64_t expected_bytes) : file_(std::move(file)), expected_bytes_(expected_bytes) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  const fs::path& path() const override { return file_.path(); }
  bool is_compressed() const override { return true; }

  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    if (offset < position_) throw std::logic_error("gzip cannot be read backwards");
    skip(offset - position_);
    return inflate(to);
  }

  void verify() override {
    constexpr std::uint64_t kMostSpareBytes = 64 << 20;
    // A crop may have left much of it unread.
    if (std::array<std::byte, 1> last{}; position_ < expected_bytes_) read(expected_bytes_ - 1, last);
    if (skip(kMostSpareBytes) == kMostSpareBytes) damaged("it holds far more data than its header describes");
  }

 private:
  [[noreturn]] void damaged(std::string_view how) const {
    throw ItemError(
        fmt::format("{}: the gzip file is damaged: {}. Copy it again from its source", path().string(), how));
  }

  std::uint64_t skip(std::uint64_t bytes) {
    std::array<std::byte, 16 << 10> discarded;
    std::uint64_t done = 0;
    while (done < bytes && !ended_)
      done += inflate(std::span(discarded).first(std::min<std::uint64_t>(discarded.size(), bytes - done)));
    return done;
  }

  /// Returns whether there is input. Reads grow, so that a look at a header stays cheap.
  bool refill() {
    if (state_.avail_in == 0) {
      input_.resize(std::clamp<std::size_t>(file_offset_, 4 << 10, 256 << 10));
      state_.avail_in = file_.read_some(file_offset_, std::as_writable_bytes(std::span(input_)));
      state_.next_in = input_.data();
      file_offset_ += state_.avail_in;
    }
    return state_.avail_in > 0;
  }

  /// A file may hold several members, and zeros may follow them.
  void start_next_member() {
    for (; refill() && *state_.next_in == 0; --state_.avail_in) ++state_.next_in;
    ended_ = state_.avail_in == 0;
    isal_inflate_reset(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  std::size_t inflate(std::span<std::byte> to) {
    std::size_t done = 0;
    while (done < to.size() && !ended_) {
      throw_if_stopped();
      const bool has_input = refill();
      const std::size_t room = std::min(kLargestStep, to.size() - done);
      state_.next_out = reinterpret_cast<std::uint8_t*>(to.data() + done);
      state_.avail_out = room;
      const int status = isal_inflate(&state_);
      if (status != ISAL_DECOMP_OK)
        damaged(status == ISAL_INCORRECT_CHECKSUM ? "its checksum is wrong" : "it does not inflate");
      done += room - state_.avail_out;
      if (state_.block_state == ISAL_BLOCK_FINISH) {
        start_next_member();
      } else if (!has_input && state_.avail_out == room) {
        damaged("it is truncated");
      }
    }
    position_ += done;
    return done;
  }

  File file_;
  std::uint64_t expected_bytes_;
  inflate_state state_;
  std::vector<std::uint8_t> input_;
  std::uint64_t file_offset_ = 0;
  std::uint64_t position_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<ByteSource> open_bytes(const fs::path& path, std::uint64_t expected_bytes) {
  File file(path, File::Mode::read);
  std::array<std::byte, 3> magic{};
  file.read_some(0, magic);
  if (magic == std::array{std::byte{0x1F}, std::byte{0x8B}, std::byte{8}})
    return std::make_unique<GzipBytes>(std::move(file), expected_bytes);
  return plain_bytes_of(std::move(file));
}

}  // namespace tomobatch
