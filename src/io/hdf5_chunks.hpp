#pragma once

#include "io/hdf5_storage.hpp"

namespace tomobatch::h5 {

/// Inflates a dataset's chunks outside the library, which would do so for one thread at a time.
class ChunkInflater {
 public:
  /// Whether the chunks have gzip as their filter, and at most the shuffle before it.
  static bool takes(const Document& file, hid_t creation_options);

  /// The dataset must hold values of this size as they are wanted in memory. It needs no Lock.
  ChunkInflater(const Storage& storage, std::size_t value_bytes) : storage_(storage), value_bytes_(value_bytes) {}

  void read(const std::vector<hsize_t>& start, const std::vector<hsize_t>& count, std::byte* to);

 private:
  void load(const std::vector<hsize_t>& corner);
  void copy_run(std::size_t first, std::size_t count, std::byte* to) const;

  const Storage& storage_;
  std::size_t value_bytes_;
  std::optional<Document> file_;
  std::optional<Handle> dataset_;
  int filters_ = 0;
  std::vector<hsize_t> corner_;  // of the chunk at hand
  bool is_shuffled_ = false;
  std::vector<std::byte> packed_;
  std::vector<std::byte> plain_;
};

}  // namespace tomobatch::h5
