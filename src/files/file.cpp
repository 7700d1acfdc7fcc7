#include "files/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/claim.hpp"

namespace tomobatch {
namespace {

int open_flags(const fs::path& path, File::Mode mode) {
  if (mode == File::Mode::read) return O_RDONLY | O_NONBLOCK;  // or a pipe named like an input would hang the run
  // An NFS client may widen a write to whole cached pages, and so undo another node's bytes. O_DSYNC stops that.
  const bool on_nfs = mode == File::Mode::write && is_on_nfs(path);
  return O_RDWR | (mode == File::Mode::create ? O_CREAT : 0) | (on_nfs ? O_DSYNC : 0);
}

/// Returns the descriptor, or minus the number of the error.
int open_file(const fs::path& path, File::Mode mode) {
  if (mode != File::Mode::read) require_claim();
  const auto attempt = [&] {
    const int descriptor = open(path.c_str(), open_flags(path, mode) | O_CLOEXEC, 0666);
    return descriptor >= 0 ? descriptor : -errno;
  };
  const int first = attempt();
  if (first != -ENOENT || !is_shared(path)) return first;
  return await_new_name(mode == File::Mode::create ? path.parent_path() : path) ? attempt() : first;
}

}  // namespace

File::File(const fs::path& path, Mode mode) : File(path, open_file(path, mode)) {
  if (mode != Mode::read) require_claim();  // only now is it certain whose file this is
  if (descriptor_ < 0 && mode == Mode::read) throw_file_error(path_, "open it", -descriptor_);
  if (descriptor_ < 0) throw_write_error(path_, "open it for writing", -descriptor_);
  forget_stale_pages(path_, descriptor_);
}

// Writers call `sync`, which reports whatever close could.
File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

struct stat File::status() const {
  struct stat found {};
  if (fstat(descriptor_, &found) != 0) throw_file_error(path_, "examine it", errno);
  return found;
}

std::size_t File::read_some(std::uint64_t offset, std::span<std::byte> to) const {
  std::size_t done = 0;
  while (done < to.size()) {
    const ssize_t count = pread(descriptor_, to.data() + done, to.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_file_error(path_, "read it", errno);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

void File::write(std::uint64_t offset, std::span<const std::byte> from) const {
  for (std::size_t done = 0; done < from.size();) {
    const ssize_t count =
        pwrite(descriptor_, from.data() + done, from.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_write_error(path_, "write it", errno);
    done += std::max<ssize_t>(count, 0);
  }
}

void File::resize(std::uint64_t bytes) const {
  if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) throw_write_error(path_, "resize it", errno);
}

void File::reserve() const {
  while (fallocate(descriptor_, 0, 0, static_cast<off_t>(size())) != 0 && errno != EOPNOTSUPP && errno != ENOSYS) {
    if (errno != EINTR) throw_write_error(path_, "reserve " + format_bytes(size()), errno);
  }
}

void File::start_sync() const { sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }  // only a hint

void File::sync() const {
  // EINVAL: this file system has nothing to flush for a folder.
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) throw_write_error(path_, "write it out", errno);
}

bool has_size(const fs::path& path, std::uint64_t bytes) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  return !error && size >= bytes;
}

void make_folders(const fs::path& folder) {
  require_claim();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw_write_error(folder, "create this folder", error.value());
}

void remove_tree(const fs::path& path) {
  require_claim();
  std::error_code error;
  fs::remove_all(path, error);
  if (error) throw_write_error(path, "remove it", error.value());
}

void sync_folder(const fs::path& folder) { File(folder.empty() ? "." : folder, File::Mode::read).sync(); }

void move_file(const fs::path& from, const fs::path& to) {
  require_claim();
  if (rename(from.c_str(), to.c_str()) != 0) throw_write_error(to, "give a file this name", errno);
}

void publish_file(const fs::path& from, const fs::path& to) {
  File(from, File::Mode::write).sync();
  move_file(from, to);
  sync_folder(to.parent_path());
}

PartialFile::PartialFile(fs::path target) : target_(std::move(target)) {
  require_claim();
  for (int attempt = 0;; ++attempt) {
    path_ = target_.parent_path() / fmt::format("{:016x}-{}.partial", hash_value(target_.filename()), attempt);
    const int descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0 && errno == EEXIST) continue;
    if (descriptor < 0) throw_write_error(target_, "create it", errno);
    close(descriptor);
    return;
  }
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

void write_file(const fs::path& path, std::string_view bytes) {
  const File file(path, File::Mode::create);
  if (file.size() > 0) file.resize(0);
  file.write(0, std::as_bytes(std::span(bytes)));
}

std::optional<std::string> read_file(const fs::path& path) {
  if (!has_size(path, 0)) return std::nullopt;
  const File file(path, File::Mode::read);
  std::string bytes(file.size(), '\0');
  bytes.resize(file.read_some(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

std::string read_text(const fs::path& path, std::size_t most_bytes) {
  const File file(path, File::Mode::read);
  if (file.size() > most_bytes) {
    throw ItemError(fmt::format("{}: it has {}, above the limit of {}. Is it the right file?", path.string(),
                                format_bytes(file.size()), format_bytes(most_bytes)));
  }
  std::string text(file.size(), '\0');
  text.resize(file.read_some(0, std::as_writable_bytes(std::span(text))));
  if (text.find('\0') != std::string::npos) throw ItemError(path.string() + ": it is not UTF-8 text. Save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::erase(text, '\r');
  return text;
}

}  // namespace tomobatch
