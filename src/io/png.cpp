#include "io/png.hpp"

#include <isa-l/crc.h>
#include <png.h>

#include <memory>

#include "core/error.hpp"
#include "io/fingerprint.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kEndChunkBytes = 12;

std::string big_endian(std::uint32_t number) {
  std::string bytes(4, '\0');
  png_save_uint_32(reinterpret_cast<png_bytep>(bytes.data()), number);
  return bytes;
}

std::string signature_of(const std::string& bytes, const std::string& owner) {
  const std::string chunk = std::string("tEXtSoftware") + '\0' + "tomobatch " + hash_of(hash_of(bytes) + owner);
  return big_endian(chunk.size() - 4) + chunk +
         big_endian(crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(chunk.data()), chunk.size()));
}

}  // namespace

std::string encode_png(const Picture& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.width),
                  .height = static_cast<png_uint_32>(picture.height),
                  .format = picture.channels == 1   ? PNG_FORMAT_GRAY
                            : picture.channels == 3 ? PNG_FORMAT_RGB
                                                    : PNG_FORMAT_RGBA,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.values.data(), 0, nullptr) == 0)
    throw ItemError(std::string("libpng cannot make the picture: ") + image.message);
  bytes.resize(size);
  return bytes;
}

std::string signed_png(std::string bytes, const std::string& owner) {
  bytes.insert(bytes.size() - kEndChunkBytes, signature_of(bytes, owner));
  return bytes;
}

bool is_signed_png(const std::string& bytes, const std::string& owner) {
  const std::size_t length = signature_of("", "").size();
  if (bytes.size() < length + kEndChunkBytes) return false;
  return signed_png(std::string(bytes).erase(bytes.size() - kEndChunkBytes - length, length), owner) == bytes;
}

bool looks_encoded_here(const std::string& bytes) {
  constexpr std::size_t kSecondChunkName = 37;
  return bytes.size() > kSecondChunkName && bytes.starts_with("\x89PNG") && bytes.substr(kSecondChunkName, 4) == "sRGB";
}

std::optional<Picture> decode_png(const std::string& bytes) {
  constexpr Index kMostPixels = 1 << 28;
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> owner(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) == 0 ||
      Index{image.width} * image.height > kMostPixels)
    return std::nullopt;
  image.format &= PNG_FORMAT_FLAG_COLOR;
  Picture picture{image.width, image.height, image.format == PNG_FORMAT_GRAY ? 1 : 3};
  if (png_image_finish_read(&image, nullptr, picture.values.data(), 0, nullptr) == 0) return std::nullopt;
  return picture;
}

}  // namespace tomobatch
