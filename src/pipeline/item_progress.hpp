#pragma once

#include "pipeline/messages.hpp"

namespace tomobatch {

/// Which slices of a large item are done, and which can be handed out. It counts in slices, so that a resumed run may
/// cut its slabs differently. A volume's next pass opens when its last one is complete.
class ItemProgress {
 public:
  ItemProgress(Index volumes, Index slices, int passes);

  /// Hands out up to `slab_slices` slices, or whole volumes of up to `batch_slices` slices in all.
  std::optional<Share> claim(Index slab_slices, Index batch_slices);
  /// For claimed shares, and for those that an earlier run finished.
  void record(const SlabRecord& record);

  bool is_complete() const { return first_open_ == std::ssize(volumes_); }
  const std::vector<Tally>& tallies(Index volume) const { return volumes_[volume].tallies; }
  const Findings& findings() const { return findings_; }

 private:
  struct Volume {
    int pass = 0;
    Index done = 0;
    std::vector<Range> unclaimed;
    Tally gathering;
    std::vector<Tally> tallies;
  };

  bool is_untouched(Index volume) const;
  void record_part(Volume& volume, const SlabRecord& record) const;

  Index slices_;
  int passes_;
  std::vector<Volume> volumes_;
  Index first_open_ = 0;
  Findings findings_;
};

}  // namespace tomobatch
