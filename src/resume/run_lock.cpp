#include "resume/run_lock.hpp"

#include <fcntl.h>

#include <cerrno>
#include <thread>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/stopwatch.hpp"
#include "files/claim.hpp"
#include "files/interrupt.hpp"

namespace tomobatch {
namespace {

// Rank 0 holds the first byte alone, and all ranks share the second.
constexpr off_t kLeaderByte = 0;
constexpr off_t kRanksByte = 1;
constexpr double kPatienceSeconds = 3;  // ranks outlive a killed mpirun by one or two

enum class Attempt { granted, held, unsupported };

Attempt try_lock(const File& file, short type, off_t first, off_t count) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = first;
  range.l_len = count;
  if (fcntl(file.descriptor(), F_OFD_SETLK, &range) == 0) return Attempt::granted;
  if (errno == EAGAIN || errno == EACCES) return Attempt::held;
  if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) return Attempt::unsupported;
  throw_file_error(file.path(), "lock it", errno);
}

[[noreturn]] void refuse(const fs::path& path) {
  throw ResourceError(path.parent_path().string() +
                      ": another run is using this output directory. Wait for it, or choose another");
}

}  // namespace

RunLock RunLock::take(const OutputPaths& paths, int ranks) {
  const fs::path path = paths.lock();
  RunLock lock(path);
  const Stopwatch waited;
  Attempt attempt = try_lock(lock.file_, F_WRLCK, kLeaderByte, 2);
  for (; attempt == Attempt::held; attempt = try_lock(lock.file_, F_WRLCK, kLeaderByte, 2)) {
    if (waited.seconds() > kPatienceSeconds) refuse(path);
    throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (attempt == Attempt::unsupported)
    log::warning(path.string() +
                 ": this file system has no locks, so a second run on this directory would go unnoticed");
  try_lock(lock.file_, F_RDLCK, kRanksByte, 1);
  claim_directory({path, paths.work(), ranks > 1});
  return lock;
}

RunLock RunLock::join(const OutputPaths& paths) {
  const fs::path path = paths.lock();
  if (!await_new_name(path)) {
    throw ResourceError(paths.directory().string() +
                        ": rank 0 has made it, and this rank does not see it. All ranks must share its file system");
  }
  RunLock lock(path);
  if (try_lock(lock.file_, F_RDLCK, kRanksByte, 1) == Attempt::held) refuse(path);
  claim_directory({path, paths.work(), true});
  return lock;
}

}  // namespace tomobatch
