#include "run/item_exports.hpp"

#include "core/error.hpp"
#include "io/inflate.hpp"

namespace tomobatch {
namespace {

using PathOf = std::function<fs::path(Index file)>;

Tally yield_of(const Findings& findings, int stage) {
  const auto found = findings.yields.find(stage);
  return found == findings.yields.end() ? Tally{} : found->second;
}

/// The values of plain files that follow each other.
class JoinedBytes final : public ByteSource {
 public:
  JoinedBytes(StoredArray each, PathOf path_of) : each_(std::move(each)), path_of_(std::move(path_of)) {}

  const fs::path& path() const override { return each_.path; }
  bool is_compressed() const override { return false; }
  void verify() override {}
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    const std::uint64_t size = each_.plain_bytes();
    for (std::span<std::byte> left = to; !left.empty();) {
      if (const auto file = static_cast<Index>(offset / size); std::exchange(file_, file) != file)
        source_ = open_plain_bytes(each_.path = path_of_(file));
      const std::size_t count = std::min<std::uint64_t>(left.size(), size - offset % size);
      source_->read(each_.offset + offset % size, left.first(count));
      left = left.subspan(count);
      offset += count;
    }
    return to.size();
  }

 private:
  StoredArray each_;
  PathOf path_of_;
  Index file_ = -1;
  std::unique_ptr<ByteSource> source_;
};

InputFile values_of(const ImageFile& image, const PathOf& path_of) {
  const Layout& layout = image.layout;
  InputFile file{.shape = layout.shape(), .array = image.array(path_of(0)), .spacing = layout.spacing};
  StoredArray& array = file.array;
  array.compressed = image.format == ImageFile::Format::nifti_gzip;
  array.inflate = open_bytes;
  if (image.format != ImageFile::Format::tiff_slices) return file;
  array.open_values = [each = array, path_of] { return std::make_unique<JoinedBytes>(each, path_of); };
  array.offset = 0;
  array.sizes[2] = file.shape[2];
  array.volumes = layout.volumes();
  return file;
}

/// The staged values as the sealed files have them.
ByteStream stream_of(const Export& files, const ImageFile& image, const StoredArray& staged) {
  if (files.converts_last()) {
    return image.stream_of([staged, reader = std::make_shared<ValueReader>(staged)](Index plane) {
      return reader->read(plane / staged.sizes[2], {0, 0, plane % staged.sizes[2]}, staged.sizes[0] * staged.sizes[1]);
    });
  }
  return [offset = staged.offset, source = std::shared_ptr(staged.open())](std::span<std::byte> to) mutable {
    source->read(std::exchange(offset, offset + to.size()), to);
  };
}

}  // namespace

void ItemExports::prepare() const {
  for (const auto& [stage, files] : plan_.exports) {
    make_folders(folder_of(stage));
    const ImageFile staged = files.staged();
    if (staged.format == ImageFile::Format::tiff_slices) continue;
    const File file(Export::staged_path(folder_of(stage), 0), File::Mode::create);
    file.resize(staged.array().end_offset());
    // Values that have yet to be packed are gone again when their item is done, so a batch never holds them all.
    if (files.is_staged_as_it_is()) file.reserve();
    file.sync();
    sync_folder(folder_of(stage));
  }
}

fs::path ItemExports::sealed_path(int stage, Index file) const {
  const fs::path path = Export::staged_path(folder_of(stage), file);
  return plan_.exports.at(stage).is_staged_as_it_is() ? path : fs::path(path) += ".sealed";
}

/// From a run that ended while it gave the names.
void ItemExports::take_back(int stage) const {
  const Export& files = plan_.exports.at(stage);
  for (Index file = 0; file < files.files(); ++file) {
    if (!fs::exists(sealed_path(stage, file)) && files.is_own(file))
      move_file(files.path_of(file), sealed_path(stage, file));
  }
}

void ItemExports::seal(const Findings& findings, const Compressors& compressors) const {
  for (const auto& [stage, files] : plan_.exports) {
    const Tally yield = yield_of(findings, stage);
    const ImageFile image = files.image(yield);
    const bool is_final = files.is_staged_as_it_is();
    if (is_final && in_slabs_ && fs::exists(paths_.naming_mark(item_))) take_back(stage);
    if (is_final && image.format == ImageFile::Format::tiff_slices) continue;
    const std::string header = image.header();
    const StoredArray staged = files.staged(yield).array(Export::staged_path(folder_of(stage), 0));
    if (is_final) {
      const File file(staged.path, File::Mode::write);
      file.write(0, std::as_bytes(std::span(header)));
      file.sync();
      continue;
    }
    const ByteStream values = stream_of(files, image, staged);
    for (Index number = 0; number < files.files(); ++number) {
      const File file(sealed_path(stage, number), File::Mode::create);
      if (file.size() > 0) file.resize(0);
      image.write(file, header, values, compressors);
      file.sync();
    }
  }
}

InputFile ItemExports::last_staged(const Findings& findings) const {
  const auto& [stage, files] = *plan_.exports.rbegin();
  return values_of(files.staged(yield_of(findings, stage)),
                   [folder = folder_of(stage)](Index file) { return Export::staged_path(folder, file); });
}

void ItemExports::name() const {
  if (plan_.exports.empty()) return;
  for (const auto& [stage, files] : plan_.exports) {
    for (Index file = 0; file < files.files(); ++file) {
      if (!files.is_taken(file)) continue;
      throw ItemError(files.path_of(file).string() +
                      ": another program has put it there during the run. Move it, and run again");
    }
  }
  if (const fs::path result = paths_.result(item_); fs::exists(result)) {
    remove_tree(result);
    sync_folder(result.parent_path());
  }
  if (in_slabs_) {
    write_file(paths_.naming_mark(item_), "");
    sync_folder(paths_.folder(item_));
  }
  for (const auto& [stage, files] : plan_.exports) {
    make_folders(files.pattern().parent_path());
    for (Index file = 0; file < files.files(); ++file) move_file(sealed_path(stage, file), files.path_of(file));
    for (Index file = files.files_touched(); file-- > files.files();) remove_tree(files.path_of(file));
    sync_folder(files.pattern().parent_path());
    if (!in_slabs_) remove_tree(folder_of(stage));
  }
}

InputFile last_exported(const ItemPlan& plan, const fs::path& result) {
  const auto& [stage, files] = *plan.exports.rbegin();
  const std::vector<double> range = read_result(result).export_range;
  return values_of(files.image(range.size() == 2 ? Tally{range[0], range[1]} : Tally{}),
                   [own = files](Index file) { return own.path_of(file); });
}

}  // namespace tomobatch
