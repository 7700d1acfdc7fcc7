#pragma once

#include <set>

#include "plan/exports.hpp"

namespace tomobatch {

/// Some slices of a group on their way to an export's staged files.
class ExportSlab {
 public:
  /// Converts the pieces' data, on the device.
  ExportSlab(Device& device, ImageFile staged, std::span<Piece* const> pieces);

  /// The folder of an item `in_slabs` has been prepared. Returns the files that have yet to be flushed.
  std::set<fs::path> write(Device& device, const fs::path& folder, bool in_slabs) const;

 private:
  void write_slices(Device& device, const fs::path& folder) const;

  ImageFile image_;
  Index first_volume_;
  Range slices_;
  std::vector<Buffer<std::byte>> volumes_;
};

}  // namespace tomobatch
