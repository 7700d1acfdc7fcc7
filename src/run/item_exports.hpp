#pragma once

#include "plan/planner.hpp"
#include "run/messages.hpp"

namespace tomobatch {

/// The life of one item's exports, beside that of its result. Every step can be killed and done again.
class ItemExports {
 public:
  ItemExports(const OutputPaths& paths, const Item& item, const ItemPlan& plan, bool in_slabs)
      : paths_(paths), item_(item), plan_(plan), in_slabs_(in_slabs) {}

  /// Makes the folders and files that slabs fill.
  void prepare() const;
  /// Completes and flushes the files, once all values are staged.
  void seal(const Findings& findings, const Compressors& compressors) const;
  /// The values of the last export, between sealing and naming.
  InputFile last_staged(const Findings& findings) const;
  /// Gives the files their names, durably. An earlier result goes first, since it would vouch for them.
  void name() const;

 private:
  fs::path folder_of(int stage) const { return paths_.staged_export(item_, stage, in_slabs_); }
  fs::path sealed_path(int stage, Index file) const;
  void take_back(int stage) const;

  const OutputPaths& paths_;
  const Item& item_;
  const ItemPlan& plan_;
  bool in_slabs_;
};

/// The values of an item's last export, from its files.
InputFile last_exported(const ItemPlan& plan, const fs::path& result);

}  // namespace tomobatch
