#include "algorithms/phantom.hpp"

#include <fmt/core.h>

#include <numbers>

#include "app/commands.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace tomobatch {

void phantom_command(const fs::path& path, const std::vector<Index>& size, Index angles) {
  const std::string name = to_lower(path.filename().string());
  if (!name.ends_with(".nii") && !name.ends_with(".nii.gz"))
    throw JobError(path.string() + ": expected a name that ends in .nii or .nii.gz");
  const Extent extent{size[0], size[1], size[2]};
  const Phantom phantom(extent);
  if (path.has_parent_path()) make_folders(path.parent_path());
  if (angles == 0) {
    write_nifti(path, {size[0], size[1], size[2]},
                [&](Index z, std::span<float> voxels) { phantom.draw_slice(z, voxels); });
    return log::note(fmt::format("{}: {} x {} x {} voxels", path.string(), size[0], size[1], size[2]));
  }
  write_nifti(path, {extent.columns, extent.slices, angles}, [&](Index view, std::span<float> pixels) {
    const double angle = std::numbers::pi * static_cast<double>(view) / static_cast<double>(angles);
    for (Index z = 0; z < extent.slices; ++z)
      phantom.project_slice(z, angle, pixels.subspan(z * extent.columns, extent.columns));
  });
  log::note(fmt::format("{}: {} columns x {} rows x {} angles over 180 degrees", path.string(), extent.columns,
                        extent.slices, angles));
}

}  // namespace tomobatch
