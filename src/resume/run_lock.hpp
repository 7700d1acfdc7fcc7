#pragma once

#include "files/file.hpp"
#include "plan/output_paths.hpp"

namespace tomobatch {

/// Keeps a second run out of an output directory. The kernel holds the lock, so it cannot outlive its process.
/// It makes the claim of files/claim.hpp.
class RunLock {
 public:
  /// For rank 0. Waits a moment for the ranks of a run that was just killed, and then throws ResourceError.
  static RunLock take(const OutputPaths& paths, int ranks);
  /// For the other ranks, which keep the next run out for as long as they may still write.
  static RunLock join(const OutputPaths& paths);

 private:
  explicit RunLock(const fs::path& path) : file_(path, File::Mode::create) {}

  File file_;
};

}  // namespace tomobatch
