#include "io/series.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/interrupt.hpp"
#include "io/file_pattern.hpp"
#include "io/series_order.hpp"

namespace tomobatch {
namespace {

struct Members {
  std::vector<fs::path> paths;
  std::string suffix;  // ::/inner/path
  Role role;
  StoredArray first;
  std::vector<Index> starts{0};  // the planes before each, and then all

  InputFile open(std::size_t member) const { return open_input(paths[member].string() + suffix, role); }
};

/// All that the files of a series must have in common, beside their number of planes.
std::string form_of(const StoredArray& array, Index planes) {
  return fmt::format(
      "{} x {} x {}{} of {} {}{}{}{}", array.sizes[0], array.sizes[1], planes,
      array.volumes > 1 ? fmt::format(" x {}", array.volumes) : "", name_of(array.pixel), name_of(array.type),
      array.swap_bytes ? ", big-endian" : "",
      array.slope != 1 || array.intercept != 0 ? fmt::format(", times {} plus {}", array.slope, array.intercept) : "",
      fmt::format("{}{}", array.reversed[0] ? ", mirrored along i" : "",
                  array.reversed[1] ? ", mirrored along j" : ""));
}

void require_form(const StoredArray& array, const StoredArray& first, Index planes) {
  if (form_of(array, array.sizes[2]) == form_of(first, planes)) return;
  refuse_file(array.path, fmt::format("it holds {}, but the first file of its series holds {}. Narrow the pattern",
                                      form_of(array, array.sizes[2]), form_of(first, first.sizes[2])));
}

class SeriesBytes final : public ByteSource {
 public:
  explicit SeriesBytes(std::shared_ptr<const Members> members)
      : members_(std::move(members)), plane_bytes_(members_->first.plain_bytes() / members_->first.sizes[2]) {}

  const fs::path& path() const override { return source_ ? source_->path() : members_->first.path; }
  bool is_compressed() const override { return members_->first.compressed; }
  void verify() override {
    if (source_) source_->verify();
  }

  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    const std::vector<Index>& starts = members_->starts;
    std::size_t done = 0;
    while (done < to.size() && offset + done < starts.back() * plane_bytes_) {
      const auto next = std::ranges::upper_bound(starts, static_cast<Index>((offset + done) / plane_bytes_));
      turn_to(next - starts.begin() - 1);
      const auto part =
          to.subspan(done, std::min<std::uint64_t>(to.size() - done, *next * plane_bytes_ - offset - done));
      source_->read(offset_ + offset + done - next[-1] * plane_bytes_, part);
      done += part.size();
    }
    return done;
  }

 private:
  void turn_to(std::size_t member) {
    if (source_ && member == member_) return;
    verify();
    source_.reset();
    const StoredArray array = members_->open(member).array;
    require_form(array, members_->first, members_->starts[member + 1] - members_->starts[member]);
    source_ = array.open();
    offset_ = array.offset;
    member_ = member;
  }

  std::shared_ptr<const Members> members_;
  std::uint64_t plane_bytes_;
  std::unique_ptr<ByteSource> source_;
  std::size_t member_ = 0;
  std::uint64_t offset_ = 0;
};

std::vector<Match> files_of_series(const fs::path& pattern, const std::function<bool(const fs::path&)>& is_left_out) {
  std::vector<Match> matches;
  try {
    for (Match& match : match_files("/", pattern)) {
      if (!match.is_file) refuse_file(match.path, "this folder cannot be searched, and may hold files of the series");
      if ((!is_left_out || !is_left_out(match.path)) && (matches.empty() || !are_pair(matches.back().path, match.path)))
        matches.push_back(std::move(match));
    }
  } catch (const JobError& error) {
    throw ItemError(error.what());
  }
  if (matches.empty()) refuse_file(pattern, "no file matches this pattern");
  return matches;
}

/// Files of one plane that stand alone are many, and are looked at only when they are read.
void count_planes(Members& members, InputFile& series) {
  const bool stands_alone = series.members.empty() && series.linked.empty() && series.array.sizes[2] == 1;
  for (std::size_t member = 0; member < members.paths.size(); ++member) {
    throw_if_stopped();
    Index planes = 1;
    if (!stands_alone) {
      const InputFile own = members.open(member);
      require_form(own.array, members.first, planes = own.array.sizes[2]);
      series.linked.insert(own.linked.begin(), own.linked.end());
      series.linked.insert(own.members.begin(), own.members.end());
      series.array.reader_bytes = std::max(series.array.reader_bytes, own.array.reader_bytes);
      for (const auto& [name, frames] : {std::pair{"flats", &own.flats}, {"darks", &own.darks}}) {
        if (member == 0 || !*frames) continue;
        series.companions[name].doubt = fmt::format(
            "{}: its own {} are not used, since a series takes those of its first file. To pool them, "
            "give the pattern as normalize.{}",
            own.path.string(), name, name);
      }
    }
    members.starts.push_back(members.starts.back() + planes);
  }
}

}  // namespace

InputFile open_series(const fs::path& pattern, Role role, const std::function<bool(const fs::path&)>& is_left_out) {
  const FileName name = FileName::of(pattern);
  const std::vector<Match> matches = files_of_series(name.file, is_left_out);
  std::vector<std::string> names;
  names.reserve(matches.size());
  for (const Match& match : matches) names.push_back(match.relative);
  const SeriesOrder order(names);
  auto members = std::make_shared<Members>(Members{{}, name.suffix(), role});
  for (const std::size_t place : order.places) members->paths.emplace_back(matches[place].path);
  InputFile series = members->open(0);
  if (matches.size() == 1) return series;
  if (series.array.volumes > 1)
    refuse_file(series.path, "it has more than three axes, so it cannot be part of a series");
  members->first = series.array;
  count_planes(*members, series);

  if (order.needs_values) series.reading.emplace_back("ordered by value");
  if (order.stranger) {
    series.warnings.push_back(
        fmt::format("{}: its name differs in more than numbers from {}, with which it is taken as one series. Narrow "
                    "the pattern if it does not belong there",
                    matches[*order.stranger].path, names[order.places[0]]));
  } else if (order.uneven && role == Role::data) {  // a lost frame would shift every later angle
    series.warnings.push_back(matches[*order.uneven].path +
                              ": the numbers of the series do not rise evenly around this file. Is one missing?");
  }
  series.members = members->paths;
  series.format = fmt::format("a series of {} files, {}", matches.size(), series.format);
  StoredArray& array = series.array;
  if (array.chunk[2] > 1 || array.chunk[1] > 1) array.reader_bytes += std::min(array.plain_bytes(), kUsualBlockBytes);
  array.open_values = [members] { return std::make_unique<SeriesBytes>(members); };
  array.offset = 0;
  array.sizes[2] = members->starts.back();
  series.shape.assign(array.sizes.begin(), array.sizes.end());
  series.degrees.clear();
  return series;
}

InputFile open_file_or_series(const fs::path& name, Role role) {
  const fs::path file = FileName::of(name).file;
  std::error_code ignored;
  return has_wildcard(file.string()) && !fs::exists(file, ignored) ? open_series(name, role) : open_input(name, role);
}

}  // namespace tomobatch
