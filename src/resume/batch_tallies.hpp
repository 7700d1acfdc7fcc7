#pragma once

#include <set>

#include "plan/batch.hpp"

namespace tomobatch {

/// The tallies of the rounds that span a pool, as far as they are known. They stay in the output directory, so that
/// an item that is done later gets the map of those before it, and with them which items have counted.
class BatchTallies {
 public:
  /// Takes up what an earlier run of the same job on the same inputs has stored.
  BatchTallies(const Batch& batch, const Pool& pool, const OutputPaths& paths);

  /// The first pass of an item that has to wait for other items; the end if there is none.
  int end_pass(const Shape& shape) const;
  bool is_complete(const Shape& shape) const { return end_pass(shape) == std::ssize(shape.passes); }

  /// Adds a group that has reached its `end_pass`.
  void add(const Item& item, const Shape& shape, const std::vector<Tally>& tallies);
  /// Once all have been added.
  void close_round();
  /// False if a round has counted other items than those that are done.
  bool covers_those_done(const Batch& batch) const;
  /// Puts the batch's tallies in place of a group's own.
  void share(const Shape& shape, std::vector<Tally>& tallies) const;

 private:
  struct Round {
    Tally tally;
    std::string items;  // a hash of their names

    template <class Archive>
    void serialize(Archive& archive) {
      archive(tally, items);
    }
  };

  const OutputPaths& paths_;
  const Pool& pool_;
  fs::path file_;
  std::string stamp_;
  std::vector<Round> known_;
  Tally gathering_;
  std::set<std::string> counted_;
};

}  // namespace tomobatch
