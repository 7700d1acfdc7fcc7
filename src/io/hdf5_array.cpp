#include "io/hdf5_array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/hdf5_chunks.hpp"
#include "io/hdf5_selection.hpp"
#include "io/hdf5_storage.hpp"

namespace tomobatch::h5 {
namespace {

/// A dataset as volumes of planes, each of which is its last two axes and the channels.
struct Planes {
  std::shared_ptr<const Storage> storage;
  std::size_t outer_axes;
  std::vector<hsize_t> chosen;  // none: all
  Handle type;                  // in memory
  bool is_inflated_here;
};

Handle select_box(const Storage& storage, const std::vector<hsize_t>& start, const std::vector<hsize_t>& count) {
  Handle selection(checked(storage, H5Screate_simple(static_cast<int>(start.size()), storage.sizes.data(), nullptr)));
  checked(storage, H5Sselect_hyperslab(selection, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
  return selection;
}

/// The frames as runs that follow each other in the dataset.
std::vector<Range> runs_of(std::span<const hsize_t> frames) {
  std::vector<Range> runs;
  for (const hsize_t frame : frames) {
    if (runs.empty() || runs.back().end() != static_cast<Index>(frame)) runs.push_back({static_cast<Index>(frame), 0});
    ++runs.back().count;
  }
  return runs;
}

class DatasetBytes final : public BoxSource {
 public:
  DatasetBytes(const StoredArray& array, std::shared_ptr<const Planes> planes)
      : BoxSource(array.sizes, array.voxel_bytes(), array.chunk[2]), planes_(std::move(planes)) {
    if (planes_->is_inflated_here) inflater_.emplace(*planes_->storage, size_of(array.type));
  }

  const fs::path& path() const override { return planes_->storage->file; }
  void verify() override {}

  void read_box(const Box& box, std::span<std::byte> to) override {
    const Storage& storage = *planes_->storage;
    const std::size_t outer = planes_->outer_axes;
    std::vector<hsize_t> start(storage.sizes.size());
    std::vector<hsize_t> count = storage.sizes;
    const auto keep = [&](std::size_t axis, Range range) { start[axis] = range.first, count[axis] = range.count; };
    keep(outer + 1, box.ranges[0]);
    keep(outer, box.ranges[1]);
    hsize_t rest = box.volume;
    for (std::size_t axis = std::max<std::size_t>(outer, 1) - 1; axis-- > 0; rest /= storage.sizes[axis])
      keep(axis, {static_cast<Index>(rest % storage.sizes[axis]), 1});
    const Range planes = box.ranges[2];
    const std::size_t plane_bytes = to.size() / planes.count;
    for (const Range run : planes_->chosen.empty()
                               ? std::vector{planes}
                               : runs_of(std::span(planes_->chosen).subspan(planes.first, planes.count))) {
      if (outer > 0) keep(outer - 1, run);
      if (inflater_) {
        inflater_->read(start, count, to.data());
      } else {
        const Lock lock;
        const Handle memory(checked(storage, H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr)));
        reader_.read(storage, select_box(storage, start, count), memory, planes_->type, to.data());
      }
      to = to.subspan(run.count * plane_bytes);
    }
  }

 private:
  std::shared_ptr<const Planes> planes_;
  StorageReader reader_;
  std::optional<ChunkInflater> inflater_;
};

/// The nearest type that arrays have, in this machine's byte order. Booleans are stored as an enumeration.
Handle type_in_memory(const Document& file, hid_t stored) {
  if (H5Tget_class(stored) == H5T_ENUM) return type_in_memory(file, file.own(H5Tget_super(stored)));
  if (H5Tget_class(stored) == H5T_FLOAT)
    return file.own(H5Tcopy(H5Tget_size(stored) > sizeof(float) ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT));
  return file.own(H5Tget_native_type(stored, H5T_DIR_ASCEND));
}

void require_frames(const Document& file, const Storage& storage, const std::vector<hsize_t>& frames) {
  if (frames.empty()) return require_values(storage, selection_in(file, file.space(storage.sizes), storage.sizes));
  std::vector<hsize_t> start(storage.sizes.size());
  std::vector<hsize_t> count = storage.sizes;
  for (const Range run : runs_of(frames)) {
    start[0] = run.first;
    count[0] = run.count;
    require_values(storage, select_box(storage, start, count));
  }
}

/// As netCDF and its followers pack values into integers.
void read_scaling(const Document& file, hid_t dataset, InputFile& input) {
  const auto number = [&](const char* name, double fallback) {
    const std::vector<double> values = file.numbers(dataset, name);
    return values.size() == 1 && std::isfinite(values[0]) && values[0] != 0 ? values[0] : fallback;
  };
  input.array.slope = number("scale_factor", 1);
  input.array.intercept = number("add_offset", 0);
  if (input.array.slope != 1 || input.array.intercept != 0) input.reading.emplace_back("calibrated");
}

}  // namespace

InputFile open_dataset(const Document& file, const std::string& name, Pixel pixel, const std::vector<hsize_t>& frames) {
  const auto refuse = [&](const std::string& reason) { refuse_file(file.path(), name + " " + reason); };
  InputFile input{.path = file.path(), .format = "HDF5"};
  const std::shared_ptr<const Storage> storage = examine(file, name, input.linked);
  if (!storage->problem.empty()) throw ItemError(storage->problem);
  const Handle dataset = file.object(name);
  const Handle stored = file.own(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(stored);
  if (kind != H5T_FLOAT && kind != H5T_INTEGER && kind != H5T_ENUM) refuse("holds no integers or floats");
  Handle type = type_in_memory(file, stored);
  const std::optional<ElementType> element =
      element_type(kind == H5T_FLOAT, kind != H5T_FLOAT && H5Tget_sign(type) == H5T_SGN_2, H5Tget_size(type));
  if (!element) refuse("holds integers of more than 64 bits");

  std::vector<Index>& shape = input.shape = {storage->sizes.rbegin(), storage->sizes.rend()};
  if (pixel != Pixel::scalar && (shape.empty() || shape[0] != channels_of(pixel)))
    refuse("lacks the axis of its channels");
  if (pixel != Pixel::scalar) shape.erase(shape.begin());
  const double voxels = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
  if (shape.size() < 2 || std::ranges::min(shape) < 1 || voxels > 1e15)
    refuse(fmt::format("has the shape [{}], which is no image", fmt::join(storage->sizes, ", ")));
  require_frames(file, *storage, frames);
  const std::size_t axes = shape.size();
  shape.resize(std::max<std::size_t>(3, axes), 1);
  if (!frames.empty()) shape[2] = std::ssize(frames);

  StoredArray& array =
      input.array = {.path = file.file_of(dataset),
                     .sizes = {shape[0], shape[1], shape[2]},
                     .volumes = std::accumulate(shape.begin() + 3, shape.end(), Index{1}, std::multiplies()),
                     .type = *element,
                     .pixel = pixel};
  read_scaling(file, dataset, input);
  if (array.path != file.path()) input.members.push_back(array.path);
  std::ranges::copy(storage->sources, std::back_inserter(input.members));

  const bool is_plain = H5Dget_offset(dataset) != HADDR_UNDEF && H5Tget_size(stored) == H5Tget_size(type) &&
                        H5Tget_precision(stored) == 8 * H5Tget_size(type) && runs_of(frames).size() <= 1;
  if (is_plain) {
    const std::uint64_t plane_bytes = shape[0] * shape[1] * array.voxel_bytes();
    array.offset = H5Dget_offset(dataset) + (frames.empty() ? 0 : frames.front() * plane_bytes);
    array.swap_bytes = H5Tget_order(stored) == H5T_ORDER_BE;
    if (!has_size(array.path, array.end_offset())) refuse("is truncated. Copy the file again from its source");
    return input;
  }
  array.compressed = true;
  array.reader_bytes = storage->reader_bytes;
  for (std::size_t axis = 0; axis < std::min<std::size_t>(3, axes) && !storage->chunk.empty(); ++axis)
    array.chunk[axis] = static_cast<Index>(storage->chunk[axes - 1 - axis]);
  const bool inflates = storage->is_gzipped && file.check(H5Tequal(stored, type)) > 0;
  array.open_values =
      [array, planes = std::make_shared<Planes>(Planes{storage, axes - 2, frames, std::move(type), inflates})] {
        return std::make_unique<DatasetBytes>(array, planes);
      };
  return input;
}

Numbers read_numbers(const Document& file, const std::string& name, std::set<fs::path>& files) {
  constexpr double kMostNumbers = 1 << 24;
  require_dataset(file, name);
  const std::shared_ptr<const Storage> storage = examine(file, name, files);
  const std::vector<hsize_t>& sizes = storage->sizes;
  const double count = std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<double>());
  if (count > kMostNumbers) refuse_file(file.path(), fmt::format("{} has {} values, too many for a list", name, count));
  // Some writers name the attribute in the singular.
  const std::string units = file.text(file.object(name), "units");
  Numbers numbers{std::vector<double>(static_cast<std::size_t>(count)), sizes.empty() ? 1 : sizes.back(),
                  units.empty() ? file.text(file.object(name), "unit") : units};
  if (count == 0) return numbers;
  const Handle all = selection_in(file, file.space(sizes), sizes);
  require_values(*storage, all);
  StorageReader().read(*storage, all, all, H5T_NATIVE_DOUBLE, numbers.values.data());
  return numbers;
}

void require_dataset(const Document& file, const std::string& name) {
  if (file.has(name)) return;
  if (file.is_broken(name)) refuse_file(file.path(), name + " is a link into a file or dataset that is missing");
  const std::vector<std::string> names = name.starts_with('/') ? std::vector<std::string>() : file.dataset_names();
  refuse_file(file.path(), fmt::format("it has no dataset '{}'. {}", name,
                                       names.empty() ? list_images(file, "") : suggest(name, names)));
}

std::string list_images(const Document& file, const std::string& group) {
  constexpr std::size_t kMostShown = 12;
  std::vector<std::string> images;
  std::deque<std::string> groups{group};
  // Links can form a cycle.
  for (int visited = 0; visited < 500 && !groups.empty() && images.size() < kMostShown; ++visited, groups.pop_front()) {
    for (const std::string& member : file.names_in(groups.front() + "/")) {
      const std::string path = fmt::format("{}/{}", groups.front(), member);
      if (file.has(path, H5I_GROUP)) groups.push_back(path);
      const std::vector<hsize_t> sizes = file.has(path) ? file.sizes_of(file.object(path)) : std::vector<hsize_t>();
      if (sizes.size() > 1 && images.size() < kMostShown)
        images.push_back(fmt::format("{}::{} ({})", file.path().filename().string(), path, fmt::join(sizes, " x ")));
    }
  }
  return images.empty() ? "It holds no images" : "Name one of its images: " + join(images, ", ");
}

}  // namespace tomobatch::h5
