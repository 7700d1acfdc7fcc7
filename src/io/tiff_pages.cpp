#include "io/tiff_pages.hpp"

#include <Imath/half.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstring>

#include "core/error.hpp"
#include "files/interrupt.hpp"
#include "io/input_file.hpp"

namespace tomobatch::tiff {
namespace {

constexpr std::uint64_t kMostPageBytes = std::uint64_t{1} << 31;

template <class Stream>
toff_t seek_in(thandle_t handle, toff_t offset, int from) {
  Stream& stream = *static_cast<Stream*>(handle);
  return stream.position = offset + (from == SEEK_CUR ? stream.position : from == SEEK_END ? stream.size : 0);
}

/// One value of a decoded line, in the form's type.
void unpack(const PageForm& form, const std::byte* line, std::size_t place, std::byte* to) {
  const std::size_t bytes = size_of(form.type) * (form.pixel == Pixel::complex ? 2 : 1);
  if (static_cast<std::size_t>(form.bits) == 8 * bytes) {
    std::memcpy(to, line + place * bytes, bytes);
  } else if (form.type == ElementType::float32) {
    std::uint16_t half = 0;
    std::memcpy(&half, line + 2 * place, sizeof(half));
    const float value = imath_half_to_float(half);
    std::memcpy(to, &value, sizeof(value));
  } else {
    std::uint16_t value = 0;
    for (std::size_t bit = place * form.bits; bit < (place + 1) * form.bits; ++bit)
      value = 2 * value + ((std::to_integer<int>(line[bit / 8]) >> (7 - bit % 8)) & 1);
    if (bytes == 1) *to = static_cast<std::byte>(value);
    if (bytes == 2) std::memcpy(to, &value, sizeof(value));
  }
}

/// How the current page is cut into strips or tiles.
struct Blocking {
  Blocking(const Document& file, const PageForm& form)
      : is_tiled(TIFFIsTiled(file.get()) != 0),
        is_planar(form.samples > 1 && file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        width(is_tiled ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : form.width),
        lines(std::clamp<Index>(file.field<std::uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP), 1,
                                form.height)),
        line_bytes(ceil_div(width * form.bits * (is_planar ? 1 : form.samples), Index{8})),
        is_as_wanted(!is_planar && form.planes() == 1 &&
                     Index{form.bits} * form.samples * form.width == static_cast<Index>(8 * form.line_bytes())) {}

  bool is_tiled;
  bool is_planar;
  Index width;
  Index lines;
  Index line_bytes;
  bool is_as_wanted;  // a decoded line needs no unpacking
};

/// Decodes the bands of lines that are asked for: a strip, or a row of tiles.
class PageBytes final : public ByteSource {
 public:
  explicit PageBytes(std::shared_ptr<const Pages> pages)
      : pages_(std::move(pages)), form_(pages_->form), file_(pages_->path, File::Mode::read) {}

  const fs::path& path() const override { return file_.path(); }
  bool is_compressed() const override { return pages_->is_compressed; }
  void verify() override {}

  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    std::size_t done = 0;
    while (done < to.size() && offset + done < pages_->order.size() * form_.height * form_.line_bytes()) {
      if (offset + done < band_offset_ || offset + done >= band_offset_ + band_bytes_)
        load_band(static_cast<Index>((offset + done) / form_.line_bytes()));
      const std::size_t within = offset + done - band_offset_;
      const std::size_t count = std::min(to.size() - done, band_bytes_ - within);
      if (!plain_offset_) std::copy_n(&band_[within], count, &to[done]);
      if (plain_offset_ && file_.read_some(*plain_offset_ + within, to.subspan(done, count)) < count)
        refuse_file(path(), "the file is truncated: it ends before its pages do. Copy it again from its source");
      done += count;
    }
    return done;
  }

 private:
  void load_band(Index line_of_all) {
    throw_if_stopped();
    const Index plane = pages_->order[line_of_all / form_.height];
    const std::uint64_t directory = pages_->directories[plane / form_.planes()];
    if (!page_ || TIFFCurrentDirOffset(page_->get()) != directory) page_.emplace(file_, directory);
    if (page_->field<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG)
      page_->set(TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    const Blocking blocking(*page_, form_);
    const Index first = form_.is_transposed() ? 0 : line_of_all % form_.height / blocking.lines * blocking.lines;
    const Index lines = form_.is_transposed() ? form_.height : std::min(blocking.lines, form_.height - first);
    band_offset_ = (line_of_all / form_.height * form_.height + first) * form_.line_bytes();
    band_bytes_ = lines * form_.line_bytes();
    plain_offset_ = plain_offset_of(blocking, first);
    if (plain_offset_) return;
    band_.resize(band_bytes_);
    for (const Range part : cut({first, lines}, blocking.lines))
      decode(blocking, part, static_cast<int>(plane % form_.planes()),
             &band_[(part.first - first) * form_.line_bytes()]);
    if (form_.is_transposed()) transpose_band();
  }

  /// Of a strip that lies in the file as it is wanted. The library would read all of it, often a page, for a few lines.
  std::optional<std::uint64_t> plain_offset_of(const Blocking& blocking, Index line) {
    TIFF* file = page_.value().get();
    if (blocking.is_tiled || !blocking.is_as_wanted || form_.is_transposed() || TIFFIsByteSwapped(file) != 0 ||
        page_->field<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE ||
        page_->field<std::uint16_t>(TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB)
      return std::nullopt;
    const std::uint32_t strip = TIFFComputeStrip(file, line, 0);
    if (TIFFGetStrileByteCount(file, strip) < band_bytes_) return std::nullopt;
    return TIFFGetStrileOffset(file, strip);
  }

  void read_block(const Blocking& blocking, Index column, Range lines, int sample, std::byte* to) {
    const Index bytes = lines.count * blocking.line_bytes;
    TIFF* file = page_->get();
    page_->check((blocking.is_tiled
                      ? TIFFReadEncodedTile(file, TIFFComputeTile(file, column, lines.first, 0, sample), to, bytes)
                      : TIFFReadEncodedStrip(file, TIFFComputeStrip(file, lines.first, sample), to, bytes)) == bytes);
  }

  void decode(const Blocking& blocking, Range lines, int first_sample, std::byte* to) {
    if (blocking.is_as_wanted && !blocking.is_tiled) return read_block(blocking, 0, lines, 0, to);
    page_->check(blocking.width > 0 && static_cast<std::uint64_t>(lines.count * blocking.line_bytes) < kMostPageBytes);
    std::vector<std::byte> block(lines.count * blocking.line_bytes);
    const int samples = is_colour(form_.pixel) ? form_.samples : 1;
    const std::size_t voxel_bytes = form_.line_bytes() / form_.width;
    for (const Range columns : cut({0, form_.width}, blocking.width)) {
      for (int channel = 0; channel < (blocking.is_as_wanted ? 1 : samples); ++channel) {
        const int sample = first_sample + channel;
        if (channel == 0 || blocking.is_planar)
          read_block(blocking, columns.first, lines, blocking.is_planar ? sample : 0, block.data());
        for (Index line = 0; line < lines.count; ++line) {
          const std::byte* from = &block[line * blocking.line_bytes];
          std::byte* target = to + line * form_.line_bytes() + columns.first * voxel_bytes + channel;
          if (blocking.is_as_wanted) std::copy_n(from, columns.count * voxel_bytes, target);
          for (Index i = 0; i < columns.count && !blocking.is_as_wanted; ++i)
            unpack(form_, from, blocking.is_planar ? i : i * form_.samples + sample, target + i * voxel_bytes);
        }
      }
    }
  }

  void transpose_band() {
    const std::vector<std::byte> stored = band_;
    const std::size_t bytes = form_.line_bytes() / form_.width;
    for (Index voxel = 0; voxel < form_.width * form_.height; ++voxel)
      std::copy_n(&stored[voxel * bytes], bytes,
                  &band_[(voxel % form_.width * form_.height + voxel / form_.width) * bytes]);
  }

  std::shared_ptr<const Pages> pages_;
  PageForm form_;
  File file_;
  std::optional<Document> page_;
  std::vector<std::byte> band_;
  std::uint64_t band_offset_ = 0;
  std::size_t band_bytes_ = 0;
  std::optional<std::uint64_t> plain_offset_;  // where it lies, in place of `band_`
};

class RawPageBytes final : public ByteSource {
 public:
  explicit RawPageBytes(std::shared_ptr<const Pages> pages)
      : pages_(std::move(pages)), file_(open_plain_bytes(pages_->path)) {}

  const fs::path& path() const override { return pages_->path; }
  bool is_compressed() const override { return false; }
  void verify() override {}

  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    const std::uint64_t each = pages_->form.height * pages_->form.line_bytes();
    std::size_t done = 0;
    while (done < to.size() && (offset + done) / each < pages_->order.size()) {
      const std::uint64_t within = (offset + done) % each;
      const auto part = to.subspan(done, std::min<std::uint64_t>(to.size() - done, each - within));
      file_->read(pages_->raw_offset.value() + pages_->order[(offset + done) / each] * each + within, part);
      done += part.size();
    }
    return done;
  }

 private:
  std::shared_ptr<const Pages> pages_;
  std::unique_ptr<ByteSource> file_;
};

}  // namespace

Document::Options Document::options() {
  Options options(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMostPageBytes);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &failure_);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, nullptr);
  return options;
}

Document::Document(fs::path path, const char* mode) : path_(std::move(path)) {
  handle_.reset(TIFFOpenExt(path_.c_str(), mode, options().get()));
  check(handle_ != nullptr);
}

Document::Document(const File& file, std::uint64_t directory)
    : path_(file.path()), view_{file.descriptor(), file.size(), std::string(8, '\0')} {
  std::string& header = view_.header;
  file.read_some(0, std::as_writable_bytes(std::span(header)));
  const int bytes = header[2] == '+' || header[3] == '+' ? 8 : 4;  // of the offset, which is the header's second half
  header.resize(bytes);
  for (int byte = 0; byte < bytes; ++byte)
    header += static_cast<char>(directory >> (8 * (header[0] == 'I' ? byte : bytes - 1 - byte)));

  const auto read = [](thandle_t handle, void* to, tmsize_t wanted) -> tmsize_t {
    View& view = *static_cast<View*>(handle);
    const ssize_t count = pread(view.descriptor, to, wanted, static_cast<off_t>(view.position));
    if (count < 0) return -1;
    if (view.position < view.header.size()) view.header.copy(static_cast<char*>(to), count, view.position);
    view.position += count;
    return count;
  };
  const auto size = [](thandle_t handle) -> toff_t { return static_cast<View*>(handle)->size; };
  const auto write = [](thandle_t /*handle*/, void* /*from*/, tmsize_t /*count*/) -> tmsize_t { return -1; };
  const auto close = [](thandle_t /*handle*/) { return 0; };
  handle_.reset(TIFFClientOpenExt(path_.c_str(), "rm", &view_, read, write, seek_in<View>, close, size, nullptr,
                                  nullptr, options().get()));
  check(handle_ != nullptr);
}

Document::Document(Head& head, const char* mode) : path_("a TIFF header") {
  const auto read = [](thandle_t handle, void* to, tmsize_t wanted) -> tmsize_t {
    Head& own = *static_cast<Head*>(handle);
    if (own.position >= std::min<std::uint64_t>(own.size, own.bytes.size())) return 0;
    const std::size_t count = own.bytes.copy(static_cast<char*>(to), wanted, own.position);
    own.position += count;
    return static_cast<tmsize_t>(count);
  };
  const auto write = [](thandle_t handle, void* from, tmsize_t count) -> tmsize_t {
    Head& own = *static_cast<Head*>(handle);
    if (own.position + count <= own.bytes.size()) std::memcpy(&own.bytes[own.position], from, count);
    own.size = std::max(own.size, own.position += count);
    return count;
  };
  const auto size = [](thandle_t handle) -> toff_t { return static_cast<Head*>(handle)->size; };
  const auto close = [](thandle_t /*handle*/) { return 0; };
  head.position = 0;
  handle_.reset(TIFFClientOpenExt(path_.c_str(), mode, &head, read, write, seek_in<Head>, close, size, nullptr, nullptr,
                                  options().get()));
  check(handle_ != nullptr);
}

void Document::check(bool succeeded) const {
  if (succeeded) return;
  refuse_file(path_, "libtiff cannot use it: " + failure_);
}

int Document::keep_message(TIFF* /*file*/, void* kept, const char* /*module*/, const char* format, va_list arguments) {
  auto* failure = static_cast<std::string*>(kept);
  std::array<char, 256> text{};
  if (failure != nullptr && failure->empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0)
    *failure = text.data();
  return 1;
}

PageForm PageForm::of(const Document& file) {
  const auto format = file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const auto photometric = file.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
  PageForm form{.width = file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
                .height = file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
                .bits = file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
                .samples = file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL),
                .orientation = file.field<std::uint16_t>(TIFFTAG_ORIENTATION)};
  const bool is_complex = format == SAMPLEFORMAT_COMPLEXIEEEFP;
  const bool is_float = format == SAMPLEFORMAT_IEEEFP;
  const int widened = is_float && form.bits == 16                     ? 32
                      : format == SAMPLEFORMAT_UINT && form.bits < 16 ? round_up(form.bits, 8)
                                                                      : form.bits;
  const std::optional<ElementType> type =
      element_type(is_float || is_complex, format == SAMPLEFORMAT_INT, widened / (is_complex ? 16 : 8));
  if (!type || widened % (is_complex ? 16 : 8) != 0 || format == SAMPLEFORMAT_COMPLEXINT) {
    refuse_file(file.path(),
                fmt::format("its kind of {}-bit samples is not supported. Save it with whole bytes of integers, or as "
                            "float32",
                            form.bits));
  }
  const bool is_jpeg = file.field<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG;
  if (photometric == PHOTOMETRIC_YCBCR && !is_jpeg) refuse_file(file.path(), "its colours are YCbCr. Save it as RGB");
  const bool is_rgb = form.bits == 8 && type == ElementType::uint8 && (form.samples == 3 || form.samples == 4) &&
                      (photometric == PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_YCBCR);
  form.type = *type;
  form.pixel = is_complex ? Pixel::complex : !is_rgb ? Pixel::scalar : form.samples == 3 ? Pixel::rgb : Pixel::rgba;
  const double bytes = static_cast<double>(form.height * form.planes()) * static_cast<double>(form.line_bytes());
  if (bytes < 1 || bytes >= kMostPageBytes)
    refuse_file(file.path(),
                fmt::format("it claims a page of {} x {}, and the limit is 2 GiB", form.width, form.height));
  return form;
}

std::size_t decoding_bytes(const Document& file, const PageForm& form) {
  const Blocking blocking(file, form);
  std::uint64_t stored = 0;
  const std::uint32_t blocks = blocking.is_tiled ? TIFFNumberOfTiles(file.get()) : TIFFNumberOfStrips(file.get());
  const bool is_compressed = file.field<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE;
  for (std::uint32_t block = 0; block < blocks; ++block) {
    const std::uint64_t bytes = TIFFGetStrileByteCount(file.get(), block);
    if (bytes == 0) refuse_file(file.path(), "it has parts that were never written. Was it cut short?");
    if (is_compressed) stored = std::max(stored, bytes);
  }
  const std::size_t band = (form.is_transposed() ? 2 * form.height : blocking.lines) * form.line_bytes();
  return stored + band + (blocking.is_as_wanted && !blocking.is_tiled ? 0 : blocking.lines * blocking.line_bytes);
}

std::unique_ptr<ByteSource> open_pages(std::shared_ptr<const Pages> pages) {
  if (pages->raw_offset) return std::make_unique<RawPageBytes>(std::move(pages));
  return std::make_unique<PageBytes>(std::move(pages));
}

}  // namespace tomobatch::tiff
