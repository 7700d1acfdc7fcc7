#pragma once

#include <map>
#include <string>

#include "plan/item_plan.hpp"

namespace tomobatch {

/// What finished slabs yield beside their data.
struct Findings {
  std::map<std::string, std::map<Index, Summary>> summaries;  // by image, for each slice of each component
  std::map<int, Tally> yields;                                // by stage
  Notes notes;
  double seconds = 0;

  void merge(const Findings& other);
  /// What a stage's inspection has found lies among the yields, under a key below zero.
  void add_evidence(int stage, Evidence evidence);
  /// Once all slabs are in: turns that into notes.
  void note_flaws(const ItemPlan& plan);

  template <class Archive>
  void serialize(Archive& archive) {
    archive(summaries, yields, notes, seconds);
  }
};

/// A share that is safely on the disk.
struct SlabRecord {
  Share share;
  Tally tally;
  Findings findings;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(share, tally, findings);
  }
};

}  // namespace tomobatch
