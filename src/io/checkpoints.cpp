#include "io/checkpoints.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/fingerprint.hpp"
#include "io/serialization.hpp"

namespace tomobatch {
namespace {

constexpr const char* kRecipeFile = "recipe";
// Raise it when a solver's state changes, and old checkpoints then count for nothing.
constexpr const char* kCheckpointVersion = "tomobatch checkpoint 1";

/// The slices of an array that one file holds.
struct Stripe {
  const Array* array;
  Range slices;
  std::string name;

  std::uint64_t bytes() const { return array->extent().with_slices(slices.count).bytes(); }
  bool is_held() const {
    return std::ranges::any_of(array->parts(),
                               [&](const Part& part) { return overlap(part.region.slices(), slices).count > 0; });
  }

  /// Calls `visit(part, place in its room, offset in the file, buffer)` for this rank's runs of values.
  template <class Visit>
  void for_runs(Visit visit) const {
    constexpr Index kLongestRun = 1 << 19;
    const Extent whole = array->extent();
    const Index most_lines = std::max<Index>(1, kLongestRun / whole.columns);
    std::vector<float> buffer;
    for (Part& part : array->parts()) {
      const Region& region = part.region;
      const Range own = overlap(region.slices(), slices);
      for (Index slice = own.first; slice < own.end(); ++slice) {
        for (Index place = 0, count = 0; place < region.extent.lines; place += count) {
          const Index line = region.line_at(place);
          const Index most = std::min(most_lines, region.extent.lines - place);
          for (count = 1; count < most && region.line_at(place + count) == line + count;) ++count;
          buffer.resize(count * whole.columns);
          visit(part, part.start_of(slice) + place * whole.columns,
                ((slice - slices.first) * whole.lines + line) * whole.columns * sizeof(float),
                std::as_writable_bytes(std::span(buffer)));
        }
      }
    }
  }
};

std::vector<Stripe> stripes_of(const SolverState& state) {
  constexpr std::size_t kSmallStripe = 16 << 20;
  std::vector<Stripe> stripes;
  for (std::size_t place = 0; place < state.arrays.size(); ++place) {
    const Extent extent = state.arrays[place]->extent();
    const auto count = static_cast<Index>(std::clamp<std::size_t>(extent.bytes() / kSmallStripe, 1, 64));
    for (const Range slices : cut({0, extent.slices}, ceil_div(extent.slices, count)))
      stripes.push_back({state.arrays[place], slices, fmt::format("{}-{}.raw", place, slices.first)});
  }
  return stripes;
}

std::vector<Stripe> held_stripes(const SolverState& state) {
  std::vector<Stripe> stripes = stripes_of(state);
  std::erase_if(stripes, [](const Stripe& stripe) { return !stripe.is_held(); });
  return stripes;
}

fs::path marker_of(const fs::path& folder, int rank) { return folder / fmt::format("flushed-{}", rank); }

void publish_text(const fs::path& path, const std::string& text) {
  const PartialFile file(path);
  write_file(file.path(), text);
  file.publish();
}

}  // namespace

std::vector<std::string> checkpoint_recipes(const fs::path& parent) {
  std::vector<std::string> recipes;
  std::error_code none;
  for (const fs::directory_entry& folder : fs::directory_iterator(parent, none)) {
    if (std::optional<std::string> recipe = read_file(folder.path() / kRecipeFile))
      recipes.push_back(std::move(*recipe));
  }
  return recipes;
}

Checkpoints::Checkpoints(Device& device, Team& team, CheckpointPlace place)
    : device_(device), team_(team), place_(std::move(place)) {
  const std::string last = team.broadcast(team.rank() == 0 ? find_last() : "");
  if (last.empty()) return;
  found_ = unpack<Marker>(last);
  folders_.push_back(folder_of(found_->norms.size()));
}

std::optional<Checkpoints::Marker> Checkpoints::whole_checkpoint_in(const fs::path& folder) {
  const std::string stored = read_file(marker_of(folder, 0)).value_or("");
  const std::string payload = stored.substr(std::min(stored.size(), hash_of("").size()));
  if (!stored.starts_with(hash_of(kCheckpointVersion + payload))) return std::nullopt;
  auto marker = unpack<Marker>(payload);
  for (int rank = 1; rank < marker.ranks; ++rank) marker.file_sizes[marker_of({}, rank)] = 0;
  const auto is_there = [&](const auto& file) { return has_size(folder / file.first, file.second); };
  return std::ranges::all_of(marker.file_sizes, is_there) ? std::optional(marker) : std::nullopt;
}

std::string Checkpoints::find_last() const {
  if (read_file(place_.folder / kRecipeFile) != place_.recipe) {
    if (fs::exists(place_.folder)) remove_tree(place_.folder);
    return "";
  }
  std::vector<fs::path> others{fs::directory_iterator(place_.folder), fs::directory_iterator()};
  std::erase(others, place_.folder / kRecipeFile);
  std::optional<Marker> last;
  for (const fs::path& folder : others) {
    std::optional<Marker> marker = whole_checkpoint_in(folder);
    if (marker && (!last || marker->norms.size() > last->norms.size())) last = std::move(marker);
  }
  if (last) std::erase(others, folder_of(last->norms.size()));
  for (const fs::path& folder : others) remove_tree(folder);
  return last ? pack(*last) : "";
}

void Checkpoints::restore(const SolverState& state) const {
  state.norms = found_->norms;
  state.numbers = found_->numbers;
  device_.synchronize();
  const std::vector<Stripe> stripes = held_stripes(state);
  device_.threads().for_each(std::ssize(stripes), [&](Index index) {
    device_.attach_thread();
    const File file(folders_[0] / stripes[index].name, File::Mode::read);
    stripes[index].for_runs([&](const Part& part, Index place, std::uint64_t offset, std::span<std::byte> bytes) {
      device_.stop().check();
      if (file.read_some(offset, bytes) < bytes.size()) throw ItemError(file.path().string() + ": it is truncated");
      part.room.from_host(place, bytes);
    });
  });
  for (const Array* array : state.arrays) {
    for (Part& part : array->parts()) part.mark_written(part.region.slices());
  }
}

bool Checkpoints::disk_has_room(const SolverState& state) const {
  const std::uint64_t bytes = state.bytes();
  fs::path folder = place_.folder;
  while (!fs::exists(folder)) folder = folder.parent_path();
  return fs::space(folder).available > bytes + bytes / 16;
}

void Checkpoints::store(const SolverState& state) {
  wait_until_flushed();
  const fs::path folder = folders_.emplace_back(folder_of(state.norms.size()));
  make_folders(folder);
  device_.synchronize();
  const std::vector<Stripe> stripes = held_stripes(state);
  device_.threads().for_each(std::ssize(stripes), [&](Index index) {
    device_.attach_thread();
    // Other ranks write to it too, which only Mode::write is safe for.
    const File file(File(folder / stripes[index].name, File::Mode::create).path(), File::Mode::write);
    stripes[index].for_runs([&](const Part& part, Index place, std::uint64_t offset, std::span<std::byte> bytes) {
      part.read(place, bytes);
      file.write(offset, bytes);
    });
  });

  Marker marker{team_.size(), state.norms, state.numbers};
  for (const Stripe& stripe : stripes_of(state)) marker.file_sizes[stripe.name] = stripe.bytes();
  const std::string payload = team_.rank() == 0 ? pack(marker) : "";
  flushing_ = std::async(std::launch::async, [this, folder, stripes, payload] {
    for (const Stripe& stripe : stripes) File(folder / stripe.name, File::Mode::write).sync();
    if (team_.rank() == 0 && !fs::exists(place_.folder / kRecipeFile))
      publish_text(place_.folder / kRecipeFile, place_.recipe);
    sync_folder(folder);
    sync_folder(place_.folder);
    publish_text(marker_of(folder, team_.rank()), hash_of(kCheckpointVersion + payload) + payload);
  });
}

bool Checkpoints::is_flushed() {
  if (flushing_.valid() && flushing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
  wait_until_flushed();
  return true;
}

void Checkpoints::wait_until_flushed() {
  if (flushing_.valid()) flushing_.get();
}

void Checkpoints::remove_earlier() {
  if (folders_.size() < 2) return;
  std::vector<fs::path> earlier = std::exchange(folders_, {folders_.back()});
  earlier.pop_back();
  if (team_.rank() > 0) return;
  if (removing_.valid()) removing_.get();
  removing_ = std::async(std::launch::async, [earlier] { std::ranges::for_each(earlier, remove_tree); });
}

}  // namespace tomobatch
