#include "resume/item_progress.hpp"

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

ItemProgress::ItemProgress(const Shape& shape)
    : shape_(shape), groups_(shape.groups, Group{.unclaimed = {{0, shape.passes[0].slices}}}) {}

bool ItemProgress::is_untouched(Index group) const {
  return group < std::ssize(groups_) && groups_[group].pass == 0 &&
         groups_[group].unclaimed == std::vector<Range>{{0, shape_.passes[0].slices}};
}

bool ItemProgress::has_reached(int pass) const {
  return std::all_of(groups_.begin() + first_open_, groups_.end(),
                     [&](const Group& group) { return group.pass >= pass; });
}

std::optional<Share> ItemProgress::claim(int end_pass) {
  for (Index index = first_open_; index < std::ssize(groups_); ++index) {
    Group& group = groups_[index];
    if (group.unclaimed.empty() || group.pass >= end_pass) continue;
    if (shape_.whole_groups > 0 && is_untouched(index)) {
      Share share = shape_.whole({index, 0});
      for (; share.groups.count < shape_.whole_groups && is_untouched(share.groups.end()); ++share.groups.count)
        groups_[share.groups.end()].unclaimed.clear();
      return share;
    }
    const PassShape& pass = shape_.passes[group.pass];
    const Index count =
        std::clamp<Index>(pass.is_indivisible ? pass.slices : pass.slab_slices, 1, group.unclaimed[0].count);
    const Share share{{index, 1}, {group.unclaimed[0].first, count}, group.pass, pass.split ? pass.split->ranks : 0};
    remove_range(group.unclaimed, share.slices);
    return share;
  }
  return std::nullopt;
}

void ItemProgress::record(const SlabRecord& record) {
  for (Index group = record.share.groups.first; group < record.share.groups.end(); ++group)
    record_part(groups_.at(group), record);
  while (!is_complete() && groups_[first_open_].pass == passes()) ++first_open_;
  findings_.merge(record.findings);
}

void ItemProgress::record_part(Group& group, const SlabRecord& record) const {
  remove_range(group.unclaimed, record.share.slices);
  group.gathering.merge(record.tally);
  group.done += record.share.slices.count;
  if (record.share.pass != Share::kAllPasses && group.done < shape_.passes[group.pass].slices) return;
  if (record.share.pass == Share::kAllPasses || group.pass + 1 == passes()) {
    group = {.pass = passes()};
    return;
  }
  group.tallies.resize(group.pass + 1);
  group.tallies.back() = std::exchange(group.gathering, {});
  for (++group.pass; shape_.passes[group.pass].foresee; ++group.pass) {
    std::optional<Tally> known = shape_.passes[group.pass].foresee(group.tallies);
    if (!known) break;
    group.tallies.push_back(std::move(*known));
  }
  group.done = 0;
  group.unclaimed = {{0, shape_.passes[group.pass].slices}};
}

}  // namespace tomobatch
