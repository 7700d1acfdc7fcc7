#include "io/deflate.hpp"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "files/interrupt.hpp"

namespace tomobatch {
namespace {

std::size_t room_for_packed(std::size_t plain_bytes) { return plain_bytes + plain_bytes / 8 + 1024; }

class Deflater {
 public:
  static constexpr std::size_t kBytes = ISAL_DEF_LVL1_DEFAULT + sizeof(isal_zstream);

  /// Returns the part of `packed` that it has filled.
  std::span<const std::byte> pack(std::span<std::byte> plain, std::vector<std::byte>& packed,
                                  DeflateJob::Framing framing) {
    const bool is_zlib = framing == DeflateJob::Framing::zlib;
    packed.resize(room_for_packed(plain.size()));
    isal_deflate_stateless_init(stream_.get());
    stream_->level = 1;
    stream_->level_buf = tables_.data();
    stream_->level_buf_size = tables_.size();
    stream_->gzip_flag = is_zlib ? IGZIP_ZLIB : IGZIP_DEFLATE;
    stream_->flush = is_zlib ? NO_FLUSH : FULL_FLUSH;
    stream_->end_of_stream = is_zlib ? 1 : 0;
    stream_->next_in = reinterpret_cast<std::uint8_t*>(plain.data());
    stream_->avail_in = plain.size();
    stream_->next_out = reinterpret_cast<std::uint8_t*>(packed.data());
    stream_->avail_out = packed.size();
    if (isal_deflate_stateless(stream_.get()) != COMP_OK) throw ResourceError("ISA-L could not compress a block");
    return std::span(packed).first(stream_->total_out);
  }

 private:
  std::vector<std::uint8_t> tables_ = std::vector<std::uint8_t>(ISAL_DEF_LVL1_DEFAULT);
  std::unique_ptr<isal_zstream> stream_ = std::make_unique<isal_zstream>();
};

/// Hands out a job's blocks to several threads, and takes them back in their order.
class BlockQueue {
 public:
  explicit BlockQueue(const DeflateJob& job) : job_(job) {}

  void work() {
    try {
      std::optional<Deflater> deflater;
      std::vector<std::byte> plain;
      std::vector<std::byte> packed;
      for (Index block = fetch(plain); block < job_.blocks; block = fetch(plain)) {
        if (!deflater) deflater.emplace();
        if (job_.prepare) job_.prepare(plain, packed);
        const std::span<const std::byte> filled = deflater->pack(plain, packed, job_.framing);
        if (!await_turn(block)) return;
        job_.store(block, filled);
        advance(false);
      }
    } catch (...) {
      advance(true);
      throw;
    }
  }

 private:
  Index fetch(std::vector<std::byte>& plain) {
    throw_if_stopped();
    const std::scoped_lock lock(fetching_);
    // After a failure here, no other thread may read on.
    const Index block = std::exchange(next_, job_.blocks);
    if (block == job_.blocks) return block;
    job_.fetch(block, plain);
    next_ = block + 1;
    return block;
  }

  bool await_turn(Index block) {
    std::unique_lock lock(storing_);
    changed_.wait(lock, [&] { return stored_ == block || has_failed_; });
    return !has_failed_;
  }

  void advance(bool has_failed) {
    const std::scoped_lock lock(storing_);
    ++stored_;
    has_failed_ = has_failed_ || has_failed;
    changed_.notify_all();
  }

  const DeflateJob& job_;
  std::mutex fetching_;
  Index next_ = 0;
  std::mutex storing_;
  std::condition_variable changed_;
  Index stored_ = 0;
  bool has_failed_ = false;
};

}  // namespace

void deflate_blocks(const DeflateJob& job, const Compressors& compressors) {
  const std::size_t each = 2 * room_for_packed(job.most_block_bytes) + Deflater::kBytes;
  const auto lanes =
      static_cast<Index>(std::clamp<std::size_t>(compressors.bytes / each, 1, compressors.threads.size()));
  BlockQueue queue(job);
  compressors.threads.for_each(std::min(lanes, job.blocks), [&](Index /*lane*/) { queue.work(); });
}

void write_gzip(const File& file, std::uint64_t bytes, const ByteStream& next, const Compressors& compressors) {
  constexpr std::uint64_t kBlockBytes = 512 << 10;
  constexpr std::array<std::uint8_t, 10> kHeader{0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 4, 3};  // no name and no time
  constexpr std::array<std::uint8_t, 2> kEmptyLastBlock{3, 0};
  std::uint64_t end = 0;
  const auto append = [&](std::span<const std::byte> part) { file.write(std::exchange(end, end + part.size()), part); };
  std::uint32_t checksum = 0;
  append(std::as_bytes(std::span(kHeader)));
  deflate_blocks({.framing = DeflateJob::Framing::raw,
                  .blocks = static_cast<Index>(ceil_div(bytes, kBlockBytes)),
                  .most_block_bytes = kBlockBytes,
                  .fetch =
                      [&](Index block, std::vector<std::byte>& plain) {
                        plain.resize(std::min(kBlockBytes, bytes - block * kBlockBytes));
                        next(plain);
                        checksum = crc32_gzip_refl(checksum, reinterpret_cast<const unsigned char*>(plain.data()),
                                                   plain.size());
                      },
                  .store = [&](Index /*block*/, std::span<const std::byte> packed) { append(packed); }},
                 compressors);
  append(std::as_bytes(std::span(kEmptyLastBlock)));
  const std::array trailer{checksum, static_cast<std::uint32_t>(bytes)};
  append(std::as_bytes(std::span(trailer)));
}

bool has_gzip_end(const File& file, std::uint64_t bytes) {
  std::uint32_t stated = 0;
  if (file.size() < sizeof(stated)) return false;
  file.read_some(file.size() - sizeof(stated), std::as_writable_bytes(std::span(&stated, 1)));
  return stated == static_cast<std::uint32_t>(bytes);
}

}  // namespace tomobatch
