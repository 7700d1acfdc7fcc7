#include "run/export_slab.hpp"

namespace tomobatch {
namespace {

void copy_out(Device& device, const std::byte* from, std::size_t bytes, const File& file, std::uint64_t offset) {
  device.stream_out(from, bytes,
                    [&](std::size_t at, std::span<const std::byte> part) { file.write(offset + at, part); });
}

}  // namespace

ExportSlab::ExportSlab(Device& device, ImageFile staged, std::span<Piece* const> pieces)
    : image_(std::move(staged)), first_volume_(pieces[0]->volume), slices_(pieces[0]->slices) {
  std::vector<SlabView> channels;
  for (const Piece* piece : pieces) {
    channels.push_back(piece->data);
    if (std::ssize(channels) == image_.layout.channels())
      volumes_.push_back(image_.encode(device, std::exchange(channels, {})));
  }
}

std::set<fs::path> ExportSlab::write(Device& device, const fs::path& folder, bool in_slabs) const {
  if (!in_slabs) make_folders(folder);
  if (image_.format == ImageFile::Format::tiff_slices) {
    write_slices(device, folder);
    if (in_slabs) sync_folder(folder);
    return {};
  }
  const StoredArray array = image_.array(Export::staged_path(folder, 0));
  const File file(array.path, in_slabs ? File::Mode::write : File::Mode::create);
  Index volume = first_volume_;
  for (const Buffer<std::byte>& bytes : volumes_) {
    // A whole item's file may be gone again before it need reach the disk.
    in_slabs ? write_slab(device, bytes.get(), array, file, volume++, slices_)
             : copy_out(device, bytes.get(), array.slab_bytes(slices_.count), file, array.offset_of(volume++, {}));
  }
  return {array.path};
}

/// A file system takes far more bytes a second in a file for each thread than in one that they share.
void ExportSlab::write_slices(Device& device, const fs::path& folder) const {
  const StoredArray array = image_.array();
  const std::string header = image_.header();
  Range lines;
  Range planes;
  std::tie(lines, planes) = image_.lines_and_planes(slices_);
  const std::size_t bytes = lines.count * array.sizes[0] * array.voxel_bytes();
  device.synchronize();  // or the other threads would not wait for the values
  device.threads().for_each(std::ssize(volumes_) * planes.count, [&](Index index) {
    const Index volume = index / planes.count;
    const Index plane = index % planes.count;
    const fs::path path = Export::staged_path(folder, image_.file_of(first_volume_ + volume, planes.first + plane));
    const bool is_shared = lines.count < array.sizes[1];
    if (is_shared) const File made(path, File::Mode::create);  // only a file that exists is opened for several writers
    const File file(path, is_shared ? File::Mode::write : File::Mode::create);
    if (lines.first == 0) file.write(0, std::as_bytes(std::span(header)));
    device.attach_thread();
    copy_out(device, volumes_[volume].get() + plane * bytes, bytes, file, array.offset_of(0, {0, lines.first, 0}));
    file.sync();
  });
}

}  // namespace tomobatch
