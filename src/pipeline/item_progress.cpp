#include "pipeline/item_progress.hpp"

namespace tomobatch {
namespace {

void remove_range(std::vector<Range>& ranges, Range gone) {
  std::vector<Range> left;
  for (const Range range : ranges) {
    const Index after = std::max(range.first, gone.end());
    if (range.first < gone.first) left.push_back({range.first, std::min(range.end(), gone.first) - range.first});
    if (range.end() > after) left.push_back({after, range.end() - after});
  }
  ranges = std::move(left);
}

}  // namespace

ItemProgress::ItemProgress(Index volumes, Index slices, int passes)
    : slices_(slices), passes_(passes), volumes_(volumes, Volume{.unclaimed = {{0, slices}}}) {
  findings_.summaries.resize(volumes * slices);
}

bool ItemProgress::is_untouched(Index volume) const {
  return volume < std::ssize(volumes_) && volumes_[volume].pass == 0 &&
         volumes_[volume].unclaimed == std::vector<Range>{{0, slices_}};
}

std::optional<Share> ItemProgress::claim(Index slab_slices, Index batch_slices) {
  for (Index index = first_open_; index < std::ssize(volumes_); ++index) {
    Volume& volume = volumes_[index];
    if (volume.unclaimed.empty()) continue;
    Share share{{index, 1}, {volume.unclaimed[0].first, std::min(slab_slices, volume.unclaimed[0].count)}, volume.pass};
    if (slices_ <= slab_slices && is_untouched(index)) {
      share.pass = Share::kAllPasses;
      while ((share.volumes.count + 1) * slices_ <= batch_slices && is_untouched(share.volumes.end()))
        ++share.volumes.count;
    }
    for (Index taken = index; taken < share.volumes.end(); ++taken)
      remove_range(volumes_[taken].unclaimed, share.slices);
    return share;
  }
  return std::nullopt;
}

void ItemProgress::record(const SlabRecord& record) {
  const Share& share = record.share;
  for (Index volume = share.volumes.first; volume < share.volumes.end(); ++volume)
    record_part(volumes_.at(volume), record);
  while (!is_complete() && volumes_[first_open_].pass == passes_) ++first_open_;

  std::ranges::copy(record.findings.summaries,
                    findings_.summaries.begin() + share.volumes.first * slices_ + share.slices.first);
  for (const auto& [warning, count] : record.findings.notes) findings_.notes[warning] += count;
  findings_.seconds += record.findings.seconds;
}

void ItemProgress::record_part(Volume& volume, const SlabRecord& record) const {
  remove_range(volume.unclaimed, record.share.slices);
  volume.gathering.merge(record.tally);
  volume.done += record.share.slices.count;
  if (volume.done < slices_) return;
  if (record.share.pass == Share::kAllPasses || volume.pass + 1 == passes_) {
    volume = {.pass = passes_};
    return;
  }
  ++volume.pass;
  volume.done = 0;
  volume.unclaimed = {{0, slices_}};
  volume.tallies.push_back(std::exchange(volume.gathering, {}));
}

}  // namespace tomobatch
