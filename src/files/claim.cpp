#include "files/claim.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <thread>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "files/file.hpp"
#include "files/interrupt.hpp"

namespace tomobatch {
namespace {

constexpr double kNfsPatienceSeconds = 65;  // beyond the default of acdirmax
constexpr double kPatienceSeconds = 5;

struct Held {
  Claim claim;
  fs::path directory;
  struct stat lock;
  bool on_nfs;
};

std::optional<Held> held;

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// Opening a folder asks the server whether it has changed, and if so its remembered names are dropped. Returns whether
/// any folder on the way is on NFS.
bool revalidate_folders_of(const fs::path& path) {
  bool on_nfs = false;
  fs::path folder;
  for (const fs::path& part : fs::absolute(path).parent_path()) {
    const int descriptor = open((folder /= part).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) continue;
    close(descriptor);
    on_nfs = on_nfs || is_on_nfs(folder);
  }
  return on_nfs;
}

}  // namespace

void claim_directory(const Claim& claim) {
  struct stat lock {};
  if (stat(claim.lock.c_str(), &lock) != 0) throw_file_error(claim.lock, "examine it", errno);
  held = Held{claim, claim.lock.parent_path(), lock, is_on_nfs(claim.lock)};
}

void require_claim() {
  if (!held) return;
  struct stat now {};
  if (stat(held->claim.lock.c_str(), &now) == 0 && now.st_ino == held->lock.st_ino && now.st_dev == held->lock.st_dev)
    return;
  throw ResourceError(held->directory.string() +
                      ": this directory or its lock was deleted, moved or replaced during the run, which ends here");
}

bool is_claimed(const fs::path& path) { return held && lies_in(path, held->directory); }

bool is_shared(const fs::path& path) { return is_claimed(path) && held->claim.is_shared; }

bool await_new_name(const fs::path& path) {
  for (const Stopwatch waited; access(path.c_str(), F_OK) != 0;) {
    require_claim();
    const bool on_nfs = revalidate_folders_of(path);
    if (access(path.c_str(), F_OK) == 0) break;
    if (waited.seconds() > (on_nfs ? kNfsPatienceSeconds : kPatienceSeconds)) return false;
    throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return true;
}

void forget_stale_pages(const fs::path& path, int descriptor) {
  if (!held || !held->on_nfs || !lies_in(path, held->claim.work)) return;
  if (const int error = posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED); error != 0)
    throw_file_error(path, "drop its cached pages", error);
}

bool is_on_nfs(const fs::path& path) {
  struct statfs system {};
  return statfs(path.c_str(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

}  // namespace tomobatch
