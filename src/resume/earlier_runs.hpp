#pragma once

#include "plan/batch.hpp"

namespace tomobatch {

/// Marks the items that the output directory holds, whole or in part. It only reads. Unless `overwrite`, it throws
/// JobError with what differs if going on would replace a result, or finished slabs of another job. A file that
/// tomobatch did not write is never replaced.
void find_earlier_work(Batch& batch, const Planner& planner, bool overwrite);

/// Just before a file gets this name. Throws ItemError if a foreign one has come to stand there since the start.
void require_room_for_result(const fs::path& path);
void require_room_for_index(const fs::path& path);

/// For a pool whose map has to be made anew: all items that have not failed are to be done from their start.
void start_over(Batch& batch, Pool& pool);

struct DiskNeed {
  std::uint64_t results = 0;
  std::uint64_t temporary = 0;
  std::uint64_t available = 0;

  /// Throws ResourceError with the numbers.
  void require(const fs::path& directory) const;
};

DiskNeed disk_need(const Batch& batch, const Planner& planner, int ranks);

/// How many large items may be under way at once: one for each rank to inflate, and two to keep them all busy.
inline std::size_t most_open_items(int ranks) { return ranks + 2; }

}  // namespace tomobatch
