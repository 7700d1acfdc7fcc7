#include "io/hdf5.hpp"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "core/error.hpp"
#include "files/claim.hpp"

namespace tomobatch::h5 {
namespace {

std::recursive_mutex library_mutex;

// The library opens a virtual dataset's sources with its default locking, and refuses a file that is open both ways.
// Only this variable, set before any thread starts, changes that default.
[[maybe_unused]] const int kLockingIsOff = setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);

}  // namespace

Lock::Lock() : lock_(library_mutex) {
  // After a failed write, the library's clean-up at exit would try that file again and crash.
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // for this thread
}

Handle::~Handle() {
  if (id_ < 0) return;
  const Lock lock;
  H5Idec_ref(id_);
}

Document::Document(fs::path path, Mode mode) : path_(std::move(path)), mode_(mode), file_(open()) {}

hid_t Document::open() const {
  // The library opens files by itself, past all that a run must see to in its directory.
  if (is_claimed(path_)) const File opened(path_, mode_);
  const Handle access = own(H5Pcreate(H5P_FILE_ACCESS));
  // A run has a lock of its own. HDF5's would fail on some cluster file systems, and whenever a viewer is open.
  check(H5Pset_file_locking(access, false, true));
  check(H5Pset_alignment(access, 1 << 16, 4096));
  if (mode_ == Mode::create) return check(H5Fcreate(path_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access));
  return check(H5Fopen(path_.c_str(), mode_ == Mode::read ? H5F_ACC_RDONLY : H5F_ACC_RDWR, access));
}

void Document::close() {
  const Lock lock;
  check(H5Fflush(file_, H5F_SCOPE_LOCAL));
  check(H5Fclose(file_.release()));
}

void Document::fail() const {
  std::string cause = "unknown error";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  // The library passes on a system error only within its text.
  constexpr std::string_view kMarker = "errno = ";
  if (const std::size_t at = cause.find(kMarker); at != std::string::npos) {
    int number = EIO;
    std::from_chars(cause.data() + at + kMarker.size(), cause.data() + cause.size(), number);
    if (mode_ == Mode::read) throw_file_error(path_, "read it", number);
    throw_write_error(path_, "write it", number);
  }
  throw ItemError(fmt::format("{}: HDF5 cannot use it: {}", path_.string(), cause));
}

Handle Document::space(std::span<const hsize_t> sizes) const {
  return own(sizes.empty() ? H5Screate(H5S_SCALAR)
                           : H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

Handle Document::text_type(std::size_t bytes) const {
  Handle type = own(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, bytes));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

Handle Document::link_options() const {
  Handle options = own(H5Pcreate(H5P_LINK_CREATE));
  check(H5Pset_create_intermediate_group(options, 1));
  check(H5Pset_char_encoding(options, H5T_CSET_UTF8));
  return options;
}

void Document::set(hid_t object, const char* name, hid_t type, const void* values,
                   std::span<const hsize_t> sizes) const {
  const bool exists = check(H5Aexists(object, name)) > 0;
  const Handle attribute = own(exists ? H5Aopen(object, name, H5P_DEFAULT)
                                      : H5Acreate2(object, name, type, space(sizes), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute, type, values));
}

void Document::set_text(hid_t object, const char* name, const std::string& text) const {
  const char* pointer = text.c_str();
  set(object, name, text_type(), &pointer);
}

std::string Document::text(hid_t object, const char* name) const {
  if (check(H5Aexists(object, name)) == 0) return "";
  const Handle attribute = own(H5Aopen(object, name, H5P_DEFAULT));
  const Handle type = own(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(own(H5Aget_space(attribute))) != 1) return "";
  if (check(H5Tis_variable_str(type)) == 0) {
    std::string padded(H5Tget_size(type), '\0');
    check(H5Aread(attribute, type, padded.data()));
    return padded.substr(0, padded.find('\0'));
  }
  char* pointer = nullptr;
  check(H5Aread(attribute, type, &pointer));
  const std::unique_ptr<char, decltype(&H5free_memory)> owner(pointer, H5free_memory);
  return pointer != nullptr ? pointer : "";
}

std::vector<double> Document::numbers(hid_t object, const char* name) const {
  if (check(H5Aexists(object, name)) == 0) return {};
  const Handle attribute = own(H5Aopen(object, name, H5P_DEFAULT));
  if (H5Tget_class(own(H5Aget_type(attribute))) == H5T_STRING) return {};
  std::vector<double> values(check(H5Sget_simple_extent_npoints(own(H5Aget_space(attribute)))));
  check(H5Aread(attribute, H5T_NATIVE_DOUBLE, values.data()));
  return values;
}

std::vector<hsize_t> Document::sizes_of(hid_t dataset) const {
  const Handle extent = own(H5Dget_space(dataset));
  std::vector<hsize_t> sizes(check(H5Sget_simple_extent_ndims(extent)));
  check(H5Sget_simple_extent_dims(extent, sizes.data(), nullptr));
  return sizes;
}

std::vector<hsize_t> Document::chunk_of(hid_t dataset) const {
  const Handle options = own(H5Dget_create_plist(dataset));
  std::vector<hsize_t> chunk(H5Pget_layout(options) == H5D_CHUNKED ? sizes_of(dataset).size() : 0);
  if (!chunk.empty()) check(H5Pget_chunk(options, static_cast<int>(chunk.size()), chunk.data()));
  return chunk;
}

bool Document::has(const std::string& path, H5I_type_t kind) const {
  const Handle found(H5Oopen(file_, path.c_str(), H5P_DEFAULT));
  return found >= 0 && H5Iget_type(found) == kind;
}

Handle Document::follow(const std::string& path, std::set<fs::path>& files) const {
  const auto note = [](const char* parent, const char* /*group*/, const char* /*child*/, const char* /*object*/,
                       unsigned* /*flags*/, hid_t /*access*/, void* all) -> herr_t {
    static_cast<std::set<fs::path>*>(all)->insert(parent);
    return 0;
  };
  const Handle access = own(H5Pcreate(H5P_LINK_ACCESS));
  check(H5Pset_elink_cb(access, note, &files));
  Handle found = own(H5Oopen(file_, path.c_str(), access));
  files.insert(file_of(found));
  return found;
}

bool Document::is_broken(const std::string& path) const {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string part = path.substr(0, end);
    if (H5Lexists(file_, part.c_str(), H5P_DEFAULT) <= 0) return false;
    if (Handle(H5Oopen(file_, part.c_str(), H5P_DEFAULT)) < 0) return true;
  }
  return false;
}

fs::path Document::file_of(hid_t object) const {
  return text_from([&](char* text, std::size_t size) { return H5Fget_name(object, text, size); });
}

std::vector<std::string> Document::names_in(const std::string& group) const {
  std::vector<std::string> names;
  const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* all) -> herr_t {
    static_cast<std::vector<std::string>*>(all)->emplace_back(name);
    return 0;
  };
  check(H5Literate(object(group), H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
  return names;
}

std::vector<std::string> Document::dataset_names() const {
  std::vector<std::string> names = names_in("/");
  std::erase_if(names, [&](const std::string& name) { return !has(name); });
  return names;
}

std::vector<double> Document::line_of(hid_t dataset, std::vector<hsize_t> others) const {
  constexpr hsize_t kMostValues = 1 << 24;
  const std::vector<hsize_t> sizes = sizes_of(dataset);
  const hsize_t length = sizes.empty() ? 1 : sizes.back();
  if (length > kMostValues) throw ItemError(fmt::format("{}: it claims a list of {} values", path_.string(), length));
  const Handle selection = own(H5Dget_space(dataset));
  if (!sizes.empty()) {
    others.resize(sizes.size());
    std::vector<hsize_t> count(sizes.size(), 1);
    count.back() = length;
    check(H5Sselect_hyperslab(selection, H5S_SELECT_SET, others.data(), nullptr, count.data(), nullptr));
  }
  std::vector<double> values(length);
  check(H5Dread(dataset, H5T_NATIVE_DOUBLE, space(std::array{length}), selection, H5P_DEFAULT, values.data()));
  return values;
}

}  // namespace tomobatch::h5
