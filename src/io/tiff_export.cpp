#include <fmt/format.h>

#include "core/error.hpp"
#include "io/tiff.hpp"
#include "io/tiff_pages.hpp"
#include "io/units.hpp"

namespace tomobatch {
namespace {

/// In centimetres, as are the tags.
std::string imagej_description(const Layout& layout, const StoredArray& array) {
  std::string text =
      fmt::format("ImageJ=1.11a\nimages={}\nslices={}\n", array.sizes[2] * array.volumes, array.sizes[2]);
  if (array.volumes > 1) text += fmt::format("frames={}\nhyperstack=true\n", array.volumes);
  if (const std::optional<double> unit = seconds_in(layout.steps.unit);
      unit && layout.outer.size() == 1 && array.volumes == layout.volumes())
    text += fmt::format("finterval={}\n", layout.steps.sizes.at(0) * *unit);
  // ImageJ has a calibration of its own for signed integers.
  if (array.type != ElementType::int16 && (array.slope != 1 || array.intercept != 0))
    text += fmt::format("cf=0\nc0={}\nc1={}\nvunit=value\n", array.intercept, array.slope);
  return text + fmt::format("unit=cm\nspacing={}\n", layout.spacing[2] * layout.micrometres / 1e4);
}

void describe_page(const tiff::Document& file, const Layout& layout, const StoredArray& array) {
  const bool colour = is_colour(layout.pixel);
  const bool is_complex = layout.pixel == Pixel::complex;
  file.set(TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(array.sizes[0]));
  file.set(TIFFTAG_IMAGELENGTH, static_cast<std::uint32_t>(array.sizes[1]));
  file.set(TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(array.sizes[1]));
  file.set(TIFFTAG_SAMPLESPERPIXEL, colour ? static_cast<int>(layout.channels()) : 1);
  file.set(TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * (colour ? 1 : array.voxel_bytes())));
  file.set(TIFFTAG_SAMPLEFORMAT, is_complex                           ? SAMPLEFORMAT_COMPLEXIEEEFP
                                 : array.type == ElementType::float32 ? SAMPLEFORMAT_IEEEFP
                                 : array.type == ElementType::int16   ? SAMPLEFORMAT_INT
                                                                      : SAMPLEFORMAT_UINT);
  file.set(TIFFTAG_PHOTOMETRIC, colour ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
  file.set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  file.set(TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER);
  file.set(TIFFTAG_XRESOLUTION, 1e4 / (layout.spacing[0] * layout.micrometres));
  file.set(TIFFTAG_YRESOLUTION, 1e4 / (layout.spacing[1] * layout.micrometres));
  const std::uint16_t alpha = EXTRASAMPLE_UNASSALPHA;
  if (layout.pixel == Pixel::rgba) file.check(TIFFSetField(file.get(), TIFFTAG_EXTRASAMPLES, 1, &alpha) == 1);
}

}  // namespace

std::size_t tiff_header_bytes(const StoredArray& array) {
  constexpr std::size_t kDirectoryBytes = 384;
  constexpr std::size_t kTextBytes = 640;
  return kTextBytes + array.sizes[2] * array.volumes * kDirectoryBytes;
}

std::string tiff_header(const Layout& layout, const StoredArray& array, const std::string& signature) {
  const Index pages = array.sizes[2] * array.volumes;
  tiff::Document::Head head{std::string(array.offset, '\0')};
  // ImageJ takes the pages to follow each other without gaps, so all directories come first.
  {
    const tiff::Document file(head, array.end_offset() > UINT32_MAX ? "w8" : "w");
    for (Index page = 0; page < pages; ++page) {
      describe_page(file, layout, array);
      if (page == 0) file.set(TIFFTAG_IMAGEDESCRIPTION, imagej_description(layout, array).c_str());
      if (page == 0 && !signature.empty()) file.set(TIFFTAG_SOFTWARE, signature.c_str());
      file.check(TIFFWriteCheck(file.get(), 0, "export") == 1 && TIFFWriteDirectory(file.get()) == 1);
    }
  }
  const bool fits = std::exchange(head.size, array.offset) <= array.offset;
  {
    // The library hands a raw strip on unread, so it learns where the pages lie without seeing one.
    const tiff::Document file(head, "r+c");  // c: leaves a page in one strip
    const auto page_bytes = static_cast<tmsize_t>(array.plain_bytes() / pages);
    for (Index page = 0; fits && page < pages; ++page) {
      file.check((page == 0 || TIFFReadDirectory(file.get()) == 1) &&
                 TIFFWriteRawStrip(file.get(), 0, head.bytes.data(), page_bytes) == page_bytes &&
                 TIFFForceStrileArrayWriting(file.get()) == 1);
    }
  }
  if (head.size != array.end_offset()) throw ItemError("libtiff could not make a header");
  return std::move(head.bytes);
}

}  // namespace tomobatch
