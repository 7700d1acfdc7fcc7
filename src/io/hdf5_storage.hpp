#pragma once

#include <memory>

#include "io/hdf5.hpp"

// The library reads as zeros whatever it cannot find: a chunk that was never written, the end of a short raw file, and
// any part of a virtual dataset whose source does not open, be it only for want of a descriptor. So sources are found,
// checked and read here, and the library sees only datasets that hold their own values.
namespace tomobatch::h5 {

/// Where a dataset's values lie.
struct Storage {
  struct Mapping {
    Handle target;  // a selection in the virtual dataset
    Handle source;
    hsize_t first = 0;  // the target's bounds along the first axis
    hsize_t last = 0;
    std::shared_ptr<const Storage> storage;
  };

  fs::path file;
  std::string name;
  std::string problem;  // why none of it can be read
  std::vector<hsize_t> sizes;
  std::vector<hsize_t> chunk;  // of a virtual dataset, that of a source
  bool has_all_chunks = true;
  bool is_gzipped = false;  // as a ChunkInflater takes it
  std::size_t cache_bytes = 0;
  std::size_t reader_bytes = 0;
  bool has_raw_files = false;
  bool is_virtual = false;
  std::vector<Mapping> mappings;
  std::set<fs::path> sources;  // the other files that the mappings name
};

/// Adds to `files` all that hold the values or lead to them, to any depth.
std::shared_ptr<const Storage> examine(const Document& file, const std::string& name, std::set<fs::path>& files);

/// Throws ItemError unless every selected value is stored and can be decoded. It needs a Lock.
void require_values(const Storage& storage, hid_t selection);

/// Reads through any virtual datasets, with one file open at a time.
class StorageReader {
 public:
  /// It needs a Lock.
  void read(const Storage& storage, hid_t selection, hid_t memory, hid_t type, void* to);

 private:
  const Storage* opened_ = nullptr;
  std::optional<Document> file_;
  std::optional<Handle> dataset_;
};

[[noreturn]] void fail_selection(const Storage& storage);

/// For calls on selections, which have no Document.
template <class Status>
Status checked(const Storage& storage, Status status) {
  if (status < 0) fail_selection(storage);
  return status;
}

}  // namespace tomobatch::h5
