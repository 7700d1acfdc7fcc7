#include "algorithms/phantom.hpp"

#include <fmt/format.h>

#include <numbers>

#include "app/commands.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/image_file.hpp"

namespace tomobatch {

void phantom_command(const fs::path& path, const std::vector<Index>& size, Index angles) {
  const std::string name = to_lower(path.filename().string());
  if (!name.ends_with(".nii") && !name.ends_with(".nii.gz"))
    throw JobError(path.string() + ": expected a name that ends in .nii or .nii.gz");
  const Extent extent{size[0], size[1], size[2]};
  const Phantom phantom(extent);
  if (path.has_parent_path()) make_folders(path.parent_path());
  Layout layout{.extent = angles == 0 ? extent : Extent{extent.columns, extent.slices, angles}};
  for (int axis = 0; axis < 3; ++axis) {
    layout.affine[axis][axis] = 1;
    layout.affine[axis][3] = -0.5 * static_cast<double>(layout.shape()[axis] - 1);
  }
  const auto plane_at = [&](Index k) {
    std::vector<float> plane(layout.extent.cells());
    if (angles == 0) phantom.draw_slice(k, plane);
    for (Index z = 0; z < extent.slices && angles > 0; ++z) {
      const double angle = std::numbers::pi * static_cast<double>(k) / static_cast<double>(angles);
      phantom.project_slice(z, angle, std::span(plane).subspan(z * extent.columns, extent.columns));
    }
    return plane;
  };
  ThreadPool alone(1);
  ImageFile{*ImageFile::format_of(name), layout}.publish([&](Index /*file*/) { return path; }, plane_at, alone);
  log::note(angles == 0 ? fmt::format("{}: {} x {} x {} voxels", path.string(), size[0], size[1], size[2])
                        : fmt::format("{}: {} columns x {} rows x {} angles over 180 degrees", path.string(),
                                      extent.columns, extent.slices, angles));
}

}  // namespace tomobatch
