#pragma once

#include <hdf5.h>

#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "files/file.hpp"

/// A thin, checked layer over HDF5's C interface, for this folder alone.
namespace tomobatch::h5 {

/// Not every build of HDF5 is thread-safe, so this keeps other threads out of the library while it lives.
class Lock {
 public:
  Lock();
  void release() { lock_.unlock(); }

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// Owns any kind of identifier. It may go without a Lock.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle();

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// An open file, with a Lock of its own.
class Document {
 public:
  using Mode = File::Mode;  // here `create` empties an existing file

  Document(fs::path path, Mode mode);

  hid_t root() const { return file_; }
  const fs::path& path() const { return path_; }
  /// Reports what a destructor could not. All handles into the file must be gone.
  void close();
  /// Lets other threads into the library during long work. Each later use of the file needs a Lock.
  void unlock() { lock_.release(); }

  /// Throws if HDF5 reported a failure.
  template <class Status>
  Status check(Status status) const {
    if (status < 0) fail();
    return status;
  }
  Handle own(hid_t id) const { return Handle(check(id)); }

  Handle space(std::span<const hsize_t> sizes) const;
  /// UTF-8 of any length, or of a fixed one.
  Handle text_type(std::size_t bytes = H5T_VARIABLE) const;
  /// For links with UTF-8 names, whose groups are made as needed.
  Handle link_options() const;

  // An attribute that exists is overwritten in place. No sizes means a scalar.
  void set(hid_t object, const char* name, hid_t type, const void* values, std::span<const hsize_t> sizes = {}) const;
  void set_text(hid_t object, const char* name, const std::string& text) const;
  void set_number(hid_t object, const char* name, double number) const {
    set(object, name, H5T_NATIVE_DOUBLE, &number);
  }

  /// Empty if there is no such attribute.
  std::string text(hid_t object, const char* name) const;
  std::vector<double> numbers(hid_t object, const char* name) const;
  std::vector<hsize_t> sizes_of(hid_t dataset) const;
  /// Empty if the dataset has no chunks.
  std::vector<hsize_t> chunk_of(hid_t dataset) const;

  /// Whether the path leads to an object of this kind, also through links.
  bool has(const std::string& path, H5I_type_t kind = H5I_DATASET) const;
  Handle object(const std::string& path) const { return own(H5Oopen(file_, path.c_str(), H5P_DEFAULT)); }
  /// The same, and adds to `files` each file on the way there.
  Handle follow(const std::string& path, std::set<fs::path>& files) const;
  /// Whether the path has a link, or passes through one, whose file or target is missing.
  bool is_broken(const std::string& path) const;
  /// The file that holds the object, which is another after an external link.
  fs::path file_of(hid_t object) const;
  /// For the library's calls that first tell a text's length.
  template <class Get>
  std::string text_from(Get get) const {
    std::string text(check(get(nullptr, 0)), '\0');
    check(get(text.data(), text.size() + 1));
    return text;
  }
  std::vector<std::string> names_in(const std::string& group) const;
  /// Those at the top of the file.
  std::vector<std::string> dataset_names() const;
  /// A dataset's values along its last axis, where the indices before it are `others`, and then zeros.
  std::vector<double> line_of(hid_t dataset, std::vector<hsize_t> others = {}) const;

 private:
  [[noreturn]] void fail() const;
  hid_t open() const;

  Lock lock_;
  fs::path path_;
  Mode mode_;
  Handle file_;
};

}  // namespace tomobatch::h5
