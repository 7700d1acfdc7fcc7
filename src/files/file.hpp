#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace tomobatch {

namespace fs = std::filesystem;

/// An open file. Every failure throws, through throw_file_error.
class File {
 public:
  enum class Mode { read, write, create };  // `create` keeps what an existing file holds

  File(const fs::path& path, Mode mode);
  File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File();

  const fs::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  struct stat status() const;
  std::uint64_t size() const { return status().st_size; }

  /// Returns fewer bytes than asked for only at the end of the file.
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) const;
  void write(std::uint64_t offset, std::span<const std::byte> from) const;
  void resize(std::uint64_t bytes) const;
  /// Claims the file's blocks now, where the file system can, so that a full disk shows before hours of work.
  void reserve() const;
  /// Starts to write out without waiting, so that many files share the wait in `sync`.
  void start_sync() const;
  /// What was written survives a power cut once this returns.
  void sync() const;

 private:
  File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  fs::path path_;
  int descriptor_;
};

/// True if the file exists with at least this many bytes.
bool has_size(const fs::path& path, std::uint64_t bytes);
void make_folders(const fs::path& folder);
void remove_tree(const fs::path& path);
/// Makes the folder's entries durable.
void sync_folder(const fs::path& folder);
void move_file(const fs::path& from, const fs::path& to);
/// Gives a finished file its name, durably.
void publish_file(const fs::path& from, const fs::path& to);

/// A file that is written under another name, and removed unless it is published.
class PartialFile {
 public:
  /// Creates it beside the target, under a name that no file has.
  explicit PartialFile(fs::path target);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  const fs::path& path() const { return path_; }
  void publish() const { publish_file(path_, target_); }

 private:
  fs::path target_;
  fs::path path_;
};

/// Replaces the file's content, without waiting for the disk.
void write_file(const fs::path& path, std::string_view bytes);
/// Nothing if there is no such file.
std::optional<std::string> read_file(const fs::path& path);

/// A text file without its byte order mark and with plain newlines. Throws ItemError if it is larger than `most_bytes`.
std::string read_text(const fs::path& path, std::size_t most_bytes);

}  // namespace tomobatch
