#include "io/hdf5_storage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <map>
#include <numeric>

#include "core/error.hpp"
#include "core/portable.hpp"
#include "files/interrupt.hpp"
#include "io/hdf5_chunks.hpp"
#include "io/hdf5_selection.hpp"

namespace tomobatch::h5 {
namespace {

constexpr int kMostNesting = 16;
constexpr hsize_t kFilesPastGap = 100;  // that are looked for where numbered sources end
constexpr const char* kNeverWritten = "has parts that were never written. Was the scan cut short?";

std::string said_of(const Storage& storage, std::string_view reason) {
  return fmt::format("{}: {} {}", storage.file.string(), storage.name, reason);
}

std::string missing_filter(const Document& file, hid_t options) {
  static const std::map<H5Z_filter_t, std::pair<const char*, const char*>> plugins{
      {307, {"BZip2", "hdf5-filter-plugin"}}, {32000, {"LZF", "hdf5-plugin-lzf"}},
      {32004, {"LZ4", "hdf5-filter-plugin"}}, {32001, {"Blosc", "hdf5-filter-plugin-blosc-serial"}},
      {32008, {"bitshuffle", "bitshuffle"}},  {32013, {"ZFP", "hdf5-filter-plugin-zfp-serial"}},
      {32015, {"Zstandard", nullptr}},        {32026, {"Blosc2", nullptr}}};
  for (int i = 0; i < file.check(H5Pget_nfilters(options)); ++i) {
    std::array<char, 40> stored{};
    const H5Z_filter_t filter =
        file.check(H5Pget_filter2(options, i, nullptr, nullptr, nullptr, stored.size(), stored.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    const auto known = plugins.find(filter);
    const auto [name, package] = known != plugins.end() ? known->second : std::pair{stored.data(), nullptr};
    return fmt::format(
        "is compressed with HDF5's filter {} ({}), whose plugin is not installed. {} HDF5_PLUGIN_PATH to a folder "
        "that has it, such as that of the Python package hdf5plugin",
        filter, *name != 0 ? name : "unnamed",
        package != nullptr ? fmt::format("Install Debian's {}, or set", package) : "Set");
  }
  return "";
}

/// As the library looks for it: as it is named, and else beside the file, or beside what a link to the file leads to.
std::optional<fs::path> find_beside(const fs::path& file, const fs::path& name) {
  std::error_code ignored;
  for (const fs::path& folder : {file.parent_path(), fs::canonical(file, ignored).parent_path()}) {
    for (const fs::path& source : {folder / name, folder / name.filename()}) {
      if (has_size(source, 0)) return source;
    }
  }
  return std::nullopt;
}

/// In the names of a mapping, %b stands for the number of a block and %% for a percent sign.
std::string with_block(const std::string& name, hsize_t block) {
  std::string filled;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const bool is_escape = name[at] == '%' && at + 1 < name.size();
    filled += is_escape && name[++at] == 'b' ? std::to_string(block) : std::string(1, name[at]);
  }
  return filled;
}

Handle open_with_cache(const Document& file, const Storage& storage) {
  const Handle access = file.own(H5Pcreate(H5P_DATASET_ACCESS));
  file.check(H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, storage.cache_bytes, 1));
  if (storage.has_raw_files) file.check(H5Pset_efile_prefix(access, "${ORIGIN}"));
  return file.own(H5Dopen2(file.root(), storage.name.c_str(), access));
}

class Examiner {
 public:
  explicit Examiner(std::set<fs::path>& files) : files_(files) {}

  std::shared_ptr<const Storage> examine(const Document& file, const std::string& name, int depth) {
    throw_if_stopped();
    auto storage = std::make_shared<Storage>(Storage{file.path(), name});
    const Handle dataset = file.follow(name, files_);
    const Handle options = file.own(H5Dget_create_plist(dataset));
    const fs::path home = file.file_of(dataset);
    storage->is_virtual = H5Pget_layout(options) == H5D_VIRTUAL;
    storage->sizes = file.sizes_of(dataset);
    if (storage->is_virtual) {
      std::size_t count = 0;
      file.check(H5Pget_virtual_count(options, &count));
      for (std::size_t i = 0; i < count; ++i) add_mappings({file, home, *storage, depth}, options, i);
    } else if (H5Pget_layout(options) == H5D_CHUNKED) {
      examine_chunks(file, dataset, options, *storage);
    } else if (file.check(H5Pget_external_count(options)) > 0) {
      storage->has_raw_files = true;
      examine_raw_files(file, dataset, options, *storage);
    } else if (H5Pget_layout(options) == H5D_CONTIGUOUS && H5Dget_offset(dataset) == HADDR_UNDEF) {
      storage->problem = said_of(*storage, kNeverWritten);
    }
    return storage;
  }

 private:
  struct Virtual {
    const Document& file;
    const fs::path& home;
    Storage& storage;
    int depth;
  };

  static void examine_chunks(const Document& file, hid_t dataset, hid_t options, Storage& storage) {
    constexpr std::size_t kSmallChunk = 64 << 10;
    storage.chunk = file.chunk_of(dataset);
    hsize_t wanted = 1;
    for (std::size_t axis = 0; axis < storage.chunk.size(); ++axis)
      wanted *= ceil_div(storage.sizes[axis], storage.chunk[axis]);
    hsize_t stored = 0;
    file.check(H5Dget_num_chunks(dataset, file.own(H5Dget_space(dataset)), &stored));
    storage.has_all_chunks = stored >= wanted;
    if (const std::string missing = missing_filter(file, options); !missing.empty())
      storage.problem = said_of(storage, missing);
    const std::size_t bytes = std::reduce(storage.chunk.begin(), storage.chunk.end(),
                                          hsize_t{H5Tget_size(file.own(H5Dget_type(dataset)))}, std::multiplies());
    // Without a cache, the library reads only the wanted part of a chunk that no filter has touched.
    if (file.check(H5Pget_nfilters(options)) == 0 && bytes > kSmallChunk) return storage.chunk.clear();
    storage.is_gzipped = ChunkInflater::takes(file, options);
    storage.cache_bytes = bytes;
    storage.reader_bytes = 4 * bytes;  // a filter's input and output, the chunk before, and a copy on its way
  }

  void examine_raw_files(const Document& file, hid_t dataset, hid_t options, Storage& storage) {
    hsize_t left = std::reduce(storage.sizes.begin(), storage.sizes.end(),
                               hsize_t{H5Tget_size(file.own(H5Dget_type(dataset)))}, std::multiplies());
    for (int i = 0; i < H5Pget_external_count(options) && left > 0; ++i) {
      std::array<char, PATH_MAX> name{};
      off_t offset = 0;
      hsize_t room = 0;
      file.check(H5Pget_external(options, i, name.size() - 1, name.data(), &offset, &room));
      const fs::path raw = file.file_of(dataset).parent_path() / name.data();
      if (has_size(raw, 0)) files_.insert(raw);
      if (!has_size(raw, offset + std::min(left, room)))
        storage.problem = said_of(storage, fmt::format("has values in {}, which is missing or short", raw.string()));
      left -= std::min(left, room);
    }
  }

  /// One that cannot be read has a problem.
  std::shared_ptr<const Storage> source_of(const Virtual& of, const std::string& name, const std::string& dataset) {
    const auto failed = [&](const std::string& reason) {
      return std::make_shared<Storage>(Storage{
          .problem = said_of(of.storage, fmt::format("has part of its data in the source {}, {}", name, reason))});
    };
    const std::optional<fs::path> path = name == "." ? of.home : find_beside(of.home, name);
    if (!path) return failed("which is missing");
    if (name != ".") of.storage.sources.insert(*path);
    const auto [known, is_new] = known_.try_emplace({path->lexically_normal(), dataset});
    if (of.depth == kMostNesting || (!is_new && !known->second)) return failed("which leads back to it");
    if (!is_new) return known->second;
    files_.insert(*path);
    try {
      const Document file(*path, Document::Mode::read);
      return known->second =
                 file.has(dataset) ? examine(file, dataset, of.depth + 1) : failed("which has no dataset " + dataset);
    } catch (const ItemError& error) {
      return known->second = failed(fmt::format("which cannot be read: {}", error.what()));
    }
  }

  static void add(const Virtual& of, Handle target, Handle source, std::shared_ptr<const Storage> storage) {
    const Document& file = of.file;
    const hssize_t count = file.check(H5Sget_select_npoints(target));
    if (count == 0) return;
    if (storage->problem.empty() && (H5Sselect_valid(source) <= 0 || H5Sget_select_npoints(source) != count)) {
      const std::string reason =
          fmt::format("takes other values from its source {} than that holds in {}. Was the scan cut short?",
                      storage->file.string(), storage->name);
      storage = std::make_shared<Storage>(Storage{.problem = said_of(of.storage, reason)});
    }
    of.storage.reader_bytes = std::max(of.storage.reader_bytes, storage->reader_bytes);
    if (of.storage.chunk.empty() && storage->chunk.size() == of.storage.sizes.size()) of.storage.chunk = storage->chunk;
    std::array<hsize_t, H5S_MAX_RANK> first{};
    std::array<hsize_t, H5S_MAX_RANK> last{};
    file.check(H5Sget_select_bounds(target, first.data(), last.data()));
    of.storage.mappings.push_back({std::move(target), std::move(source), first[0], last[0], std::move(storage)});
  }

  void add_mappings(const Virtual& of, hid_t options, std::size_t index) {
    const Document& file = of.file;
    const std::string name =
        file.text_from([&](char* to, std::size_t size) { return H5Pget_virtual_filename(options, index, to, size); });
    const std::string dataset =
        file.text_from([&](char* to, std::size_t size) { return H5Pget_virtual_dsetname(options, index, to, size); });
    const Handle target = file.own(H5Pget_virtual_vspace(options, index));
    const Handle source = file.own(H5Pget_virtual_srcspace(options, index));
    const std::vector<hsize_t>& sizes = of.storage.sizes;
    const auto add_block = [&](Handle part, hsize_t block) {
      const auto storage = source_of(of, with_block(name, block), with_block(dataset, block));
      const bool fits =
          H5Sget_select_type(source) == H5S_SEL_ALL || H5Sget_simple_extent_ndims(source) == std::ssize(storage->sizes);
      add(of, std::move(part), fits ? selection_in(file, source, storage->sizes) : file.own(H5Screate(H5S_NULL)),
          storage);
    };
    const std::optional<EndlessSlab> endless = EndlessSlab::of(file, target);
    if (!endless) return add_block(selection_in(file, target, sizes), 0);
    const hsize_t places = endless->places_in(sizes);
    if (const std::optional<EndlessSlab> growing = EndlessSlab::of(file, source)) {
      const auto storage = source_of(of, with_block(name, 0), with_block(dataset, 0));
      // Without it, nobody can tell how long the dataset is.
      if (!storage->problem.empty()) of.storage.problem = storage->problem;
      if (storage->sizes.size() != growing->axes()) return;
      const hsize_t count = growing->places_in(storage->sizes);
      if (count > places) of.storage.problem = said_of(of.storage, "ends before its source " + name + " does");
      return add(of, endless->select(file, sizes, 0, count), growing->select(file, storage->sizes, 0, count), storage);
    }
    const hsize_t blocks = ceil_div(places, endless->places_in_block());
    for (hsize_t block = 0; block < blocks; ++block)
      add_block(endless->select(file, sizes, block, endless->places_in_block()), block);
    // The library ends the dataset at the first source that it cannot open.
    for (hsize_t block = blocks; block < blocks + kFilesPastGap && with_block(name, 0) != with_block(name, 1);
         ++block) {
      if (!find_beside(of.home, with_block(name, block))) continue;
      of.storage.problem =
          said_of(of.storage, fmt::format("has a gap: its source {} is missing or damaged", with_block(name, blocks)));
    }
  }

  std::set<fs::path>& files_;
  std::map<std::pair<fs::path, std::string>, std::shared_ptr<const Storage>> known_;  // null while it is examined
};

/// Calls `visit(mapping, part)` with the part of each source that the selection takes.
template <class Visit>
void for_each_source(const Storage& storage, hid_t selection, Visit visit) {
  std::array<hsize_t, H5S_MAX_RANK> first{};
  std::array<hsize_t, H5S_MAX_RANK> last{};
  checked(storage, H5Sget_select_bounds(selection, first.data(), last.data()));
  for (const Storage::Mapping& mapping : storage.mappings) {
    if (mapping.last < first[0] || mapping.first > last[0]) continue;
    const bool is_sound = mapping.storage->problem.empty();
    const Handle part(checked(storage, H5Sselect_project_intersection(
                                           mapping.target, is_sound ? mapping.source : mapping.target, selection)));
    if (checked(storage, H5Sget_select_npoints(part)) > 0) visit(mapping, part);
  }
}

void require_chunks(const Storage& storage, hid_t selection) {
  const Document file(storage.file, Document::Mode::read);
  const Handle dataset = file.object(storage.name);
  const std::vector<hsize_t> chunk = file.chunk_of(dataset);
  std::vector<hsize_t> first(chunk.size());
  std::vector<hsize_t> last(chunk.size());
  file.check(H5Sget_select_bounds(selection, first.data(), last.data()));
  for (std::size_t axis = 0; axis < chunk.size(); ++axis) first[axis] -= first[axis] % chunk[axis];
  for (std::vector<hsize_t> start = first, end = first; start[0] <= last[0];) {
    for (std::size_t axis = 0; axis < chunk.size(); ++axis) end[axis] = start[axis] + chunk[axis] - 1;
    hsize_t bytes = 0;
    if ((H5Dget_chunk_storage_size(dataset, start.data(), &bytes) < 0 || bytes == 0) &&
        file.check(H5Sselect_intersect_block(selection, start.data(), end.data())) > 0)
      throw ItemError(said_of(storage, kNeverWritten));
    for (std::size_t axis = chunk.size() - 1; (start[axis] += chunk[axis]) > last[axis] && axis > 0; --axis)
      start[axis] = first[axis];
  }
}

}  // namespace

void fail_selection(const Storage& storage) { throw ItemError(said_of(storage, "has a layout that HDF5 cannot use")); }

std::shared_ptr<const Storage> examine(const Document& file, const std::string& name, std::set<fs::path>& files) {
  return Examiner(files).examine(file, name, 0);
}

void require_values(const Storage& storage, hid_t selection) {
  if (!storage.problem.empty()) throw ItemError(storage.problem);
  if (!storage.has_all_chunks) require_chunks(storage, selection);
  if (!storage.is_virtual) return;
  const Handle uncovered(checked(storage, H5Scopy(selection)));
  for_each_source(storage, selection, [&](const Storage::Mapping& mapping, hid_t part) {
    require_values(*mapping.storage, part);
    if (H5Sget_select_npoints(uncovered) > 0)
      checked(storage, H5Smodify_select(uncovered, H5S_SELECT_NOTB, mapping.target));
  });
  if (const hssize_t count = H5Sget_select_npoints(uncovered); count > 0) {
    throw ItemError(said_of(
        storage, fmt::format("is virtual, and no source covers {} of its values. Was the scan cut short?", count)));
  }
}

void StorageReader::read(const Storage& storage, hid_t selection, hid_t memory, hid_t type, void* to) {
  if (!storage.problem.empty()) throw ItemError(storage.problem);
  if (storage.is_virtual) {
    return for_each_source(storage, selection, [&](const Storage::Mapping& mapping, hid_t part) {
      const Handle place(checked(storage, H5Sselect_project_intersection(selection, memory, mapping.target)));
      read(*mapping.storage, part, place, type, to);
    });
  }
  throw_if_stopped();
  if (std::exchange(opened_, nullptr) != &storage) {
    dataset_.reset();
    file_.emplace(storage.file, Document::Mode::read).unlock();
    dataset_.emplace(open_with_cache(*file_, storage));
  }
  file_->check(H5Dread(*dataset_, type, memory, selection, H5P_DEFAULT, to));
  // While it is open with a folder for its raw files, the library lets nobody open it without.
  if (storage.has_raw_files) return dataset_.reset();
  opened_ = &storage;
}

}  // namespace tomobatch::h5
