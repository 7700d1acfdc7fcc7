#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/thread_pool.hpp"
#include "files/file.hpp"

// Compression by many threads. Blocks are cut by the data alone and compressed each on its own, so the bytes are the
// same for any number of threads.
namespace tomobatch {

/// The threads that compress, and the host memory that they may take together.
struct Compressors {
  ThreadPool& threads;
  std::size_t bytes = SIZE_MAX;
};

struct DeflateJob {
  /// `zlib` makes each block a stream of its own. With `raw` they join to one, which lacks its end.
  enum class Framing { zlib, raw };

  Framing framing;
  Index blocks;
  std::size_t most_block_bytes;
  /// `fetch` and `store` are called in the order of the blocks, and `prepare`, if any, for several at once.
  std::function<void(Index block, std::vector<std::byte>& plain)> fetch;
  std::function<void(std::vector<std::byte>& plain, std::vector<std::byte>& spare)> prepare;
  std::function<void(Index block, std::span<const std::byte> packed)> store;
};
void deflate_blocks(const DeflateJob& job, const Compressors& compressors);

/// Fills the span with the bytes that follow those of the last call.
using ByteStream = std::function<void(std::span<std::byte>)>;

/// As a single member, since some readers stop after the first.
void write_gzip(const File& file, std::uint64_t bytes, const ByteStream& next, const Compressors& compressors);
/// Whether a gzip file ends as one of this many bytes does.
bool has_gzip_end(const File& file, std::uint64_t bytes);

}  // namespace tomobatch
