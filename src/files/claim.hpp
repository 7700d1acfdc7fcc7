#pragma once

#include <filesystem>

// What a run's hold on its output directory means for each file call. Without a claim, these do nothing.
namespace tomobatch {

struct Claim {
  std::filesystem::path lock;  // in the directory, and open for as long as the run may write
  std::filesystem::path work;  // the folder whose files several ranks write
  bool is_shared = false;      // with other ranks
};

/// For the rest of the process. Call it before any thread writes.
void claim_directory(const Claim& claim);

/// Throws ResourceError if the lock is gone: the directory's name may be another run's by now.
void require_claim();
bool is_claimed(const std::filesystem::path& path);

/// NFS remembers for up to a minute that a name did not exist. Waits for one that another rank has given, and returns
/// whether it is there. It needs no claim.
bool await_new_name(const std::filesystem::path& path);
/// Whether another rank may have given this name.
bool is_shared(const std::filesystem::path& path);

/// NFS promises another node's bytes only to a node that has not itself written to the file. This drops the pages
/// that this node has of a work file there.
void forget_stale_pages(const std::filesystem::path& path, int descriptor);

bool is_on_nfs(const std::filesystem::path& path);

}  // namespace tomobatch
