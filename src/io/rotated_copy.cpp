#include "io/rotated_copy.hpp"

#include <algorithm>

#include "files/interrupt.hpp"

namespace tomobatch {

StoredArray rotated(StoredArray plain) {
  std::rotate(plain.sizes.begin(), plain.sizes.begin() + 1, plain.sizes.end());
  std::rotate(plain.reversed.begin(), plain.reversed.begin() + 1, plain.reversed.end());
  plain.axes = {(plain.axes.column + 2) % 3, (plain.axes.line + 2) % 3, (plain.axes.slice + 2) % 3};
  return plain;
}

void write_rotated_copy(const StoredArray& array, const File& copy, std::uint64_t at) {
  constexpr std::size_t kBlockBytes = 2 << 20;
  const std::unique_ptr<ByteSource> source = array.open();
  const StoredArray target = rotated(array.in_plain_copy(copy.path(), at));
  const Index width = array.sizes[0];
  const Index height = array.sizes[1];
  const std::size_t voxel_bytes = array.voxel_bytes();
  const std::size_t line_bytes = width * voxel_bytes;
  std::vector<std::byte> block;
  std::vector<std::byte> run;
  for (Index volume = 0; volume < array.volumes; ++volume) {
    // Lines are counted on through the planes, as they follow each other in the copy.
    for (const Range lines : cut({0, height * array.sizes[2]}, static_cast<Index>(ceil_div(kBlockBytes, line_bytes)))) {
      throw_if_stopped();
      block.resize(lines.count * line_bytes);
      run.resize(lines.count * voxel_bytes);
      for (Index line = lines.first; line < lines.end(); ++line) {
        source->read(array.offset_of(volume, {0, line % height, line / height}),
                     std::span(block).subspan((line - lines.first) * line_bytes, line_bytes));
      }
      for (Index i = 0; i < width; ++i) {
        for (std::size_t byte = 0; byte < voxel_bytes; ++byte) {
          for (Index line = 0; line < lines.count; ++line)
            run[line * voxel_bytes + byte] = block[line * line_bytes + i * voxel_bytes + byte];
        }
        copy.write(target.offset_of(volume, {lines.first % height, lines.first / height, i}), run);
      }
    }
  }
  source->verify();
}

}  // namespace tomobatch
