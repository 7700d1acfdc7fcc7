#pragma once

#include <tiffio.h>

#include "files/stored_array.hpp"

// libtiff's files and pages, for this folder alone.
namespace tomobatch::tiff {

/// An open file that keeps the library's first error for its own message.
class Document {
 public:
  Document(fs::path path, const char* mode);
  /// Reads from one directory on. To go there itself, the library would walk through all of them.
  Document(const File& file, std::uint64_t directory);
  /// The start of a file that goes on without being stored.
  struct Head {
    std::string bytes;
    std::uint64_t size = 0;
    std::uint64_t position = 0;
  };
  /// Of what is written, it keeps only what lies within the head's bytes.
  Document(Head& head, const char* mode);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  TIFF* get() const { return handle_.get(); }
  const fs::path& path() const { return path_; }
  void check(bool succeeded) const;
  template <class T>
  T field(std::uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }
  template <class T>
  void set(std::uint32_t tag, T value) const {
    check(TIFFSetField(get(), tag, value) == 1);
  }

 private:
  /// A file whose header seems to point at another directory.
  struct View {
    int descriptor = -1;
    std::uint64_t size = 0;
    std::string header;
    std::uint64_t position = 0;
  };
  using Options = std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)>;

  Options options();
  static int keep_message(TIFF* file, void* kept, const char* module, const char* format, va_list arguments);

  fs::path path_;
  View view_;
  std::string failure_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> handle_{nullptr, TIFFClose};
};

/// What all pages of a file have in common.
struct PageForm {
  Index width = 0;
  Index height = 0;
  ElementType type = ElementType::uint8;  // after unpacking
  Pixel pixel = Pixel::scalar;
  int bits = 0;
  int samples = 1;
  int orientation = ORIENTATION_TOPLEFT;

  /// Of the current page. Throws ItemError.
  static PageForm of(const Document& file);
  /// Samples that are no 8-bit colour each make a plane.
  Index planes() const { return is_colour(pixel) ? 1 : samples; }
  bool is_transposed() const { return orientation >= ORIENTATION_LEFTTOP; }
  std::size_t line_bytes() const { return width * size_of(type) * channels_of(pixel); }
  bool operator==(const PageForm&) const = default;
};

/// The host memory that it takes to decode the current page.
std::size_t decoding_bytes(const Document& file, const PageForm& form);

struct Pages {
  fs::path path;
  PageForm form;
  bool is_compressed = false;
  std::vector<std::uint64_t> directories;
  /// Above 4 GiB, ImageJ writes one directory, and the pages after each other from here on.
  std::optional<std::uint64_t> raw_offset;
  std::vector<Index> order;  // for each plane of the array, that of the file
};

std::unique_ptr<ByteSource> open_pages(std::shared_ptr<const Pages> pages);

}  // namespace tomobatch::tiff
