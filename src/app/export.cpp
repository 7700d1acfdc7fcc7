#include <fmt/format.h>
#include <sys/stat.h>

#include <map>

#include "app/commands.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/file_pattern.hpp"
#include "io/hdf5_input.hpp"
#include "io/image_file.hpp"
#include "io/result_file.hpp"
#include "io/series.hpp"
#include "io/yaml.hpp"
#include "mpi/host.hpp"
#include "pictures/preview.hpp"

namespace tomobatch {
namespace {

/// The files that `export` may not replace, each with what it is.
class Originals {
 public:
  void add(const std::vector<fs::path>& files, const char* what) {
    for (const fs::path& file : files) by_identity_.emplace(identity_of(file), what);
    by_identity_.erase(std::nullopt);
  }

  /// The input and the side files of a stored job, as far as they can still be found.
  void add_those_of(const Value& job) {
    for (const Value& child : job.children) {
      if (child.key != "output") add_those_of(child);
    }
    if (!job.text.starts_with('/')) return;
    constexpr const char* kWhat = "an input that this result was made from";
    try {
      for (const Match& match : match_files("/", FileName::of(job.text).file)) add({match.path}, kWhat);
      add(open_file_or_series(job.text).all_files(), kWhat);
    } catch (const ItemError&) {
      return;
    } catch (const JobError&) {
      return;
    }
  }

  void protect(const fs::path& target) const {
    if (const auto found = by_identity_.find(identity_of(target)); found != by_identity_.end())
      throw JobError(fmt::format("{} is {}. Choose another name", target.string(), found->second));
  }

 private:
  using Identity = std::optional<std::pair<dev_t, ino_t>>;

  static Identity identity_of(const fs::path& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? Identity({status.st_dev, status.st_ino}) : std::nullopt;
  }

  std::map<Identity, const char*> by_identity_;
};

Index planes_of(const Layout& layout) { return layout.extent.slices * layout.volumes(); }

fs::path numbered_path(const fs::path& pattern, Index number) {
  return pattern.parent_path() / numbered(pattern.filename(), number);
}

/// One picture a plane, pixel for voxel, with the range of all of them.
void write_pictures(const fs::path& pattern, const Layout& layout, const PlaneSource& plane_at,
                    std::optional<Interval<double>> given) {
  const auto plane = [&](Index number) {
    Plane own{layout.extent.columns, layout.extent.lines, layout.channels(), plane_at(number)};
    if (layout.pixel != Pixel::complex) return own;
    for (Index i = 0; i < layout.extent.cells(); ++i)
      own.values[i] = std::hypot(own.values[2 * i], own.values[2 * i + 1]);
    own.values.resize(layout.extent.cells());
    own.channels = 1;
    return own;
  };
  Interval<double> range{INFINITY, -INFINITY};
  for (Index number = 0; !given && number < planes_of(layout); ++number) range = range_of(plane(number).values, range);
  for (Index number = 0; number < planes_of(layout); ++number) {
    const PartialFile partial(numbered_path(pattern, number));
    write_file(partial.path(), encode_png(paint(plane(number), Colormap::grey, given.value_or(range))));
    partial.publish();
  }
}

/// Of the finite values.
Interval<double> range_of_all(Index planes, const PlaneSource& plane_at) {
  Interval<double> range{INFINITY, -INFINITY};
  for (Index number = 0; number < planes; ++number) range = range_of(plane_at(number), range);
  return range;
}

/// Nothing for auto.
std::optional<Interval<double>> parse_range(const std::string& typed) {
  if (typed == "auto") return std::nullopt;
  const std::vector<std::string> ends = split(typed, ", []");
  const auto end = [&](std::size_t which) { return ends.size() == 2 ? parse_number(ends[which]).value_or(NAN) : NAN; };
  if (end(0) < end(1) && std::max(-end(0), end(1)) <= FLT_MAX) return Interval<double>{end(0), end(1)};
  throw JobError(fmt::format("--range {}: expected LOW,HIGH with LOW below HIGH, such as -0.5,2", typed));
}

/// Also learns what may not be replaced.
InputFile open_exported(const fs::path& from, const std::string& dataset, Originals& originals) {
  const auto [path, inner] = FileName::of(from);
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) throw JobError("there is no file " + path.string());
  try {
    if (inner.empty() && dataset == "data" && is_hdf5(path) && is_result(path) && !read_result(path).has_data)
      throw JobError(path.string() + ": its job has 'output.data: false', so the data is in its exports alone");
    const bool is_named = is_hdf5(path) && dataset != "data";
    const std::string name = inner.empty() ? dataset : inner + "/" + dataset;
    InputFile file = is_named ? open_hdf5_dataset(path, name) : open_input(from);
    originals.add(file.all_files(), "the file to export");
    if (const std::string job = is_hdf5(path) ? job_behind(path, name) : ""; !job.empty())
      originals.add_those_of(parse_yaml(job, path));
    return file;
  } catch (const ItemError& error) {
    throw JobError(error.what());
  }
}

}  // namespace

void export_command(const fs::path& from, const fs::path& to, const ExportOptions& options) {
  const std::string name = to_lower(to.filename().string());
  const std::optional<ImageFile::Format> format = ImageFile::format_of(name);
  const bool is_numbered = format ? format == ImageFile::Format::tiff_slices : name.find('?') != std::string::npos;
  if ((!format && !name.ends_with(".png")) || (is_numbered && numbered(name, 0).find('?') != std::string::npos))
    throw JobError(to.string() + ": expected a name such as x.nii, x.nii.gz, x.tif, slice_???.tif or slice_???.png");
  const std::optional<ElementType> integers = ImageFile::integers_named(options.dtype);
  const std::optional<Interval<double>> range = parse_range(options.range);
  if (format && range && !integers)
    throw JobError("--range: float32 keeps the values as they are. Add a type such as --dtype uint16");
  if (!format && integers && integers != ElementType::uint8)
    throw JobError("--dtype: a PNG has 8 bits here. Name a .tif for more");
  Originals originals;
  const InputFile file = open_exported(from, options.dataset, originals);
  const Layout layout = file.layout(Domain::volume, {});
  const Index planes = planes_of(layout);
  if (!format && planes > 1 && !is_numbered)
    throw JobError(fmt::format("{}: there are {} slices. Put ??? in the name for their numbers", to.string(), planes));
  ImageFile image{format.value_or(ImageFile::Format{}), layout, format ? integers : std::nullopt};
  if (!image.objection().empty()) throw JobError("--dtype: " + image.objection());
  const auto path_of = [&](Index number) { return is_numbered ? numbered_path(to, number) : to; };
  for (Index number = 0; number < (is_numbered ? planes : 1); ++number) originals.protect(path_of(number));
  for (const std::string& warning : file.warnings) log::warning(warning);

  ValueReader reader(file.array);
  if (to.has_parent_path()) make_folders(to.parent_path());
  const PlaneSource plane_at = [&](Index plane) {
    std::vector<float> values =
        reader.read(plane / layout.extent.slices, {0, 0, plane % layout.extent.slices}, layout.extent.cells());
    if (plane == planes - 1) reader.verify();
    return values;
  };
  if (format) {
    if (integers) image.range = range ? *range : range_of_all(planes, plane_at);
    ThreadPool threads(assign_seats(std::vector{inspect_host(0)}, false)[0].threads);
    image.publish(path_of, plane_at, threads);
  } else {
    write_pictures(to, layout, plane_at, range);
  }
  log::note(fmt::format("{}: {}", to.string(), count_of(planes, "slice")));
}

}  // namespace tomobatch
