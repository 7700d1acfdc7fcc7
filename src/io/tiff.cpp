#include "io/tiff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "files/interrupt.hpp"
#include "io/tiff_description.hpp"
#include "io/tiff_pages.hpp"

namespace tomobatch {
namespace {

using tiff::PageAxis;

constexpr std::uint64_t kBestRatio = 4000;  // of any compression on real images

[[noreturn]] void refuse_truncated(const fs::path& path) {
  refuse_file(path, "the file is truncated: it ends before its pages do. Copy it again from its source");
}

/// Walks through all directories. Returns the memory that the costliest takes to decode.
std::size_t list_pages(const tiff::Document& file, tiff::Pages& pages) {
  std::size_t most_bytes = 0;
  for (bool more = true; more;) {
    throw_if_stopped();
    if ((file.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0 || pages.directories.empty()) {
      if (tiff::PageForm::of(file) != pages.form)
        refuse_file(file.path(),
                    fmt::format("its page {} has another size or type than the first", pages.directories.size() + 1));
      pages.directories.push_back(TIFFCurrentDirOffset(file.get()));
      pages.is_compressed = pages.is_compressed || file.field<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE;
      most_bytes = std::max(most_bytes, tiff::decoding_bytes(file, pages.form));
    }
    more = TIFFLastDirectory(file.get()) == 0;
    if (more) file.check(TIFFReadDirectory(file.get()) == 1);
  }
  return most_bytes;
}

double pages_along(const std::vector<PageAxis>& axes) {
  double count = 1;
  for (const PageAxis& axis : axes) count *= static_cast<double>(axis.size);
  return count;
}

/// The axes of the planes that are longer than 1, fastest first.
std::vector<PageAxis> axes_of(tiff::Description& description, Index pages, Index samples, InputFile& file) {
  std::vector<PageAxis> axes = description.axes;
  std::erase_if(axes, [](const PageAxis& axis) { return axis.size == 1; });
  const bool has_channels = std::ranges::count(axes, 'C', &PageAxis::name) != 0;
  if (description.is_whole && pages > 1 && pages_along(axes) > static_cast<double>(pages)) refuse_truncated(file.path);
  if (pages_along(axes) != static_cast<double>(pages)) {
    if (pages > 1 && axes.size() > 1 && (has_channels || pages_along(axes) < static_cast<double>(pages))) {
      file.warnings.push_back(
          fmt::format("{}: its header describes {} pages and it has {}, so they are all taken as slices",
                      file.path.string(), pages_along(axes), pages));
    }
    axes.assign(pages > 1 ? 1 : 0, {'Z', pages});
    description.pages.clear();
  }
  if (axes.size() == 1 && !(axes[0].name == 'C' && description.has_real_channels)) axes[0].name = 'Z';
  const auto unnamed =
      std::ranges::find_if(axes, [](const PageAxis& axis) { return axis.name == 'Q' || axis.name == 'I'; });
  if (std::ranges::count(axes, 'Z', &PageAxis::name) == 0 && unnamed != axes.end()) unnamed->name = 'Z';
  if (samples > 1) axes.insert(axes.begin(), {'S', samples});
  return axes;
}

/// Slices go along k. The other axes keep their order, and hold volumes.
void arrange(const std::vector<PageAxis>& axes, const tiff::Description& description, tiff::Pages& pages,
             InputFile& file) {
  const auto depth = std::ranges::find(axes, 'Z', &PageAxis::name);
  const Index slices = file.array.sizes[2] = depth == axes.end() ? 1 : depth->size;
  file.shape.assign(file.array.sizes.begin(), file.array.sizes.end());
  Index stride = 1;  // between slices
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (axis == depth) continue;
    stride *= axis < depth ? axis->size : 1;
    file.array.volumes *= axis->size;
    if (axis->name == 'T' && file.shape.size() == 3 && description.seconds > 0)
      file.steps = {{description.seconds}, "s"};
    file.shape.push_back(axis->size);
  }
  const Index samples = pages.form.planes();
  for (Index volume = 0; volume < file.array.volumes; ++volume) {
    for (Index slice = 0; slice < slices; ++slice) {
      const Index place = (volume / stride * slices + slice) * stride + volume % stride;
      Index page = place / samples;
      if (auto listed = description.pages.upper_bound(page); listed != description.pages.begin())
        --listed, page += listed->second - listed->first;
      if (page >= slices * file.array.volumes / samples) refuse_truncated(file.path);
      pages.order.push_back(page * samples + place % samples);
    }
  }
}

/// Resolutions in inches are for screens and printers, and so are the same figures in centimetres.
std::array<double, 3> spacing_by_tags(const tiff::Document& file) {
  const std::array<double, 2> resolution{file.field<float>(TIFFTAG_XRESOLUTION),
                                         file.field<float>(TIFFTAG_YRESOLUTION)};
  const auto is_for_show = [&](double dpi) {
    return std::abs(resolution[0] * 2.54 / dpi - 1) < 0.013 || resolution[0] == dpi;
  };
  if (file.field<std::uint16_t>(TIFFTAG_RESOLUTIONUNIT) != RESUNIT_CENTIMETER ||
      !(resolution[0] > 0 && resolution[1] > 0) ||
      std::ranges::any_of(std::array{1, 72, 96, 150, 300, 600}, is_for_show))
    return {};
  return {10 / resolution[0], 10 / resolution[1]};
}

void apply_header(const tiff::Description& description, const tiff::PageForm& form, InputFile& file) {
  file.first_spacing = file.spacing;
  std::array<double, 3> spacing = description.spacing;
  if (form.is_transposed()) std::swap(spacing[0], spacing[1]);
  for (int axis = 0; axis < 3 && spacing[0] > 0; ++axis) file.set_spacing(axis, spacing[spacing[axis] > 0 ? axis : 0]);
  if ((description.slope != 1 || description.intercept != 0) && form.bits <= 16 && form.pixel == Pixel::scalar) {
    file.array.slope = description.slope;
    file.array.intercept = description.intercept;
    file.reading.emplace_back("calibrated");
  }
  const int corner = (form.orientation - 1) % 4;  // of the first value: clockwise from the top left
  if (form.is_transposed()) file.reading.emplace_back("transposed");
  if (corner == 1 || corner == 2) file.mirror(0);
  if (corner == 2 || corner == 3) file.mirror(1);
  file.states_flips = form.orientation != ORIENTATION_TOPLEFT;
  for (const std::string& warning : description.warnings)
    file.warnings.push_back(fmt::format("{}: {}", file.path.string(), warning));
}

}  // namespace

bool is_tiff(const fs::path& path) {
  std::string magic(4, '\0');
  File(path, File::Mode::read).read_some(0, std::as_writable_bytes(std::span(magic)));
  using std::string_literals::operator""s;
  return magic == "II*\0"s || magic == "MM\0*"s || magic == "II+\0"s || magic == "MM\0+"s;
}

InputFile open_tiff(const fs::path& path) {
  const tiff::Document document(path, "rm");
  const auto pages = std::make_shared<tiff::Pages>(tiff::Pages{path, tiff::PageForm::of(document)});
  const tiff::PageForm& form = pages->form;
  const char* stored = document.field<const char*>(TIFFTAG_IMAGEDESCRIPTION);
  const std::string text = stored != nullptr ? stored : "";
  if (document.field<std::uint32_t>(TIFFTAG_IMAGEDEPTH) > 1 || text.find("\"truncated\": true") != std::string::npos)
    refuse_file(path, "it holds several slices in one page. Save it with a page for each");
  tiff::Description description = tiff::read_description(
      text, {document.field<float>(TIFFTAG_XRESOLUTION), document.field<float>(TIFFTAG_YRESOLUTION)},
      form.width * form.height * form.samples);
  if (description.spacing[0] == 0) description.spacing = spacing_by_tags(document);
  const std::uint64_t first_strip = TIFFGetStrileOffset(document.get(), 0);

  InputFile file{.path = path, .format = "TIFF", .array = {.path = path, .type = form.type, .pixel = form.pixel}};
  StoredArray& array = file.array;
  array.sizes = {form.width, form.height, 1};
  if (form.is_transposed()) std::swap(array.sizes[0], array.sizes[1]);
  array.reader_bytes = list_pages(document, *pages);
  array.compressed = pages->is_compressed;
  Index count = std::ssize(pages->directories);
  const double page_bytes = static_cast<double>(form.width * form.height) * form.samples * form.bits / 8;
  if (count == 1 && description.promised_images > 1 && !array.compressed &&
      page_bytes == static_cast<double>(form.height * form.line_bytes()) && !form.is_transposed()) {
    count = description.promised_images;
    pages->raw_offset = first_strip;
    array.swap_bytes = TIFFIsByteSwapped(document.get()) != 0;
    array.reader_bytes = 0;
  }
  const double least_bytes = static_cast<double>(pages->raw_offset.value_or(0)) +
                             page_bytes * static_cast<double>(count) / (array.compressed ? kBestRatio : 1);
  if ((count > 1 && count < description.promised_images) ||
      static_cast<double>(File(path, File::Mode::read).size()) < least_bytes)
    refuse_truncated(path);

  arrange(axes_of(description, count, form.planes(), file), description, *pages, file);
  // Release 0.1 knew ImageJ's frames, and took all other pages as slices.
  if (!std::ranges::is_sorted(pages->order) ||
      (array.volumes > 1 && (!text.starts_with("ImageJ=") || array.sizes[2] == 1)))
    file.reading.emplace_back("axes as stated");
  array.open_values = [pages] { return tiff::open_pages(pages); };
  apply_header(description, form, file);
  if (array.compressed) file.format += ", compressed";
  return file;
}

}  // namespace tomobatch
