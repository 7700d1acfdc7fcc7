#include "plan/plain_copy.hpp"

#include "io/rotated_copy.hpp"

namespace tomobatch {
namespace {

std::vector<const StoredArray*> arrays_read_by(const ItemPlan& plan) {
  std::vector<const StoredArray*> arrays{&plan.input.array};
  for (const auto& stage : plan.stages) {
    for (const SideFile& side : stage->traits().sides) {
      if (side) arrays.push_back(&side->array);
    }
  }
  return arrays;
}

/// A saved image has no path until the item is under way.
bool is_rotated(const ItemPlan& plan, const StoredArray& array) {
  return plan.start.domain == Domain::volume && array.axes.slice == 0 && !array.open_values && !array.path.empty();
}

/// In the copy, of one of the plan's arrays or of the end.
std::uint64_t start_of(const ItemPlan& plan, const StoredArray* wanted) {
  std::uint64_t start = 0;
  for (const StoredArray* array : arrays_read_by(plan)) {
    if (array == wanted) break;
    start += array->compressed || is_rotated(plan, *array) ? array->plain_bytes() : 0;
  }
  return start;
}

}  // namespace

std::uint64_t plain_copy_bytes(const ItemPlan& plan) { return start_of(plan, nullptr); }

void make_plain_copy(const ItemPlan& plan, const fs::path& copy, ThreadPool& threads) {
  if (plain_copy_bytes(plan) == 0) return;
  const File partial(fs::path(copy) += ".partial", File::Mode::create);
  for (const StoredArray* array : arrays_read_by(plan)) {
    if (is_rotated(plan, *array)) {
      write_rotated_copy(*array, partial, start_of(plan, array));
    } else if (array->compressed) {
      array->write_plain_copy(partial, start_of(plan, array), &threads);
    }
  }
  plan.require_same_input(true);
  publish_file(partial.path(), copy);
}

StoredArray for_slabs(const ItemPlan& plan, const StoredArray& array, const fs::path& copy) {
  if (is_rotated(plan, array)) return rotated(array.in_plain_copy(copy, start_of(plan, &array)));
  return array.compressed ? array.in_plain_copy(copy, start_of(plan, &array)) : array;
}

std::size_t reader_bytes(const ItemPlan& plan) {
  std::size_t sides = 0;  // are read one after the other
  for (const StoredArray* array : arrays_read_by(plan))
    sides = std::max(sides, array == &plan.input.array ? 0 : array->reader_bytes);
  return plan.input.array.reader_bytes + sides;
}

}  // namespace tomobatch
