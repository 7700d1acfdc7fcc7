#include "resume/earlier_runs.hpp"

#include <fmt/format.h>

#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/interrupt.hpp"
#include "io/checkpoints.hpp"
#include "plan/recipe.hpp"
#include "resume/batch_tallies.hpp"
#include "resume/journal.hpp"

namespace tomobatch {
namespace {

std::string first_few(std::vector<std::string> lines) {
  constexpr std::size_t kShown = 5;
  if (const std::size_t all = lines.size(); all > kShown) {
    lines.resize(kShown);
    lines.push_back(fmt::format("and {} more", all - kShown));
  }
  return join(lines, "\n  ");
}

/// Returns what stands against replacing the item's result, if it has one that is not the wanted one.
std::optional<std::string> examine_result(Entry& entry, const fs::path& path, const std::string& recipe) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  if (fs::is_regular_file(path, ignored)) entry.replaced_bytes = fs::file_size(path);
  try {
    const ResultInfo stored = read_result(path);
    if (!is_current(stored.recipe, recipe)) return path.string() + ": " + describe_changes(stored.recipe, recipe);
    entry.state = Entry::State::done;
    entry.seconds = stored.seconds;
    return std::nullopt;
  } catch (const ItemError& error) {
    return error.what();
  }
}

/// An item that lacks one of its exports, or has one that is not of its result's recipe, is done again.
void examine_exports(Entry& entry, const Planner& planner) {
  if (entry.replaced_bytes == 0 || !planner.job().has_stage("export")) return;
  const ItemPlan plan = planner.plan(entry.item);
  for (const auto& [stage, files] : plan.exports) {
    if (files.is_own(0)) entry.replaced_bytes += files.bytes();
    if (entry.state == Entry::State::done && !files.is_complete(read_result(planner.paths().result(entry.item)).recipe))
      entry.state = Entry::State::pending;
  }
}

/// Whether all that the finished shares have staged of an export is there, or has got its name.
bool has_staged(const OutputPaths& paths, const Item& item, const ItemPlan& plan, int stage,
                std::span<const Share> done) {
  const Export& files = plan.exports.at(stage);
  const ImageFile staged = files.staged();
  const fs::path folder = paths.staged_export(item, stage, true);
  const bool is_being_named = files.is_staged_as_it_is() && fs::exists(paths.naming_mark(item));
  const auto is_there = [&](Index file, std::uint64_t bytes) {
    return has_size(Export::staged_path(folder, file), bytes) || (is_being_named && files.is_own(file));
  };
  const StoredArray array = staged.array();
  if (staged.format != ImageFile::Format::tiff_slices) return is_there(0, array.end_offset());
  return fs::exists(folder) && std::ranges::all_of(done, [&](const Share& share) {
           const Pass pass = share.pass_in(plan);
           if (!pass.stores || stage < pass.first_stage || stage >= pass.end_stage) return true;
           const auto [lines, planes] = staged.lines_and_planes(plan.ranges_for(pass, share.slices)[stage]);
           for (Index volume = share.groups.first * plan.group_volumes;
                volume < share.groups.end() * plan.group_volumes; ++volume) {
             for (Index plane = planes.first; plane < planes.end(); ++plane) {
               if (!is_there(staged.file_of(volume, plane), array.offset_of(0, {0, lines.end(), 0}))) return false;
             }
           }
           return true;
         });
}

/// An interrupted copy of the directory can leave a journal whose files are missing or short.
bool has_work_files(const Entry& entry, const Planner& planner, const ResultOffsets& offsets,
                    std::span<const Share> done) {
  const OutputPaths& paths = planner.paths();
  const ItemPlan plan = planner.plan(entry.item);
  for (const auto& [stage, files] : plan.exports) {
    if (!has_staged(paths, entry.item, plan, stage, done)) return false;
  }
  std::uint64_t end = 0;
  for (const auto& [name, layout] : plan.images())
    end = std::max(end, StoredArray::for_result(layout, {}, offsets.at(name)).end_offset());
  for (const Table& table : plan.tables())
    end = std::max(end, offsets.at(table.name) + table.values() * size_of(table.type));
  const auto is_there = [&](const ItemPlan::WorkFile& file) {
    return has_size(paths.work_file(entry.item, file), file.bytes);
  };
  return has_size(paths.partial(entry.item), end) && std::ranges::all_of(plan.work_files(), is_there) &&
         (entry.inflated_bytes == 0 || has_size(paths.inflated(entry.item), entry.inflated_bytes));
}

/// Without the batch's statistics, the items that are left can only get the others' map if all count again.
void reopen_pool(Batch& batch, Pool& pool, const OutputPaths& paths) {
  const auto first = [&](Entry::State state) {
    return std::ranges::find(pool.entries, state, [&](std::size_t place) { return batch.entries[place].state; });
  };
  const auto pending = first(Entry::State::pending);
  if (pending == pool.entries.end() || first(Entry::State::done) == pool.entries.end()) return;
  if (!BatchTallies(batch, pool, paths).is_complete(batch.shape_of(batch.entries[*pending]))) start_over(batch, pool);
}

/// Whether something stands at the path that tomobatch did not write, or that is too damaged to tell.
bool is_foreign(const fs::path& path, bool (*is_own)(const fs::path&)) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored))) return false;
  try {
    return !fs::is_regular_file(path, ignored) || !is_own(path);
  } catch (const ItemError&) {
    return true;
  }
}

bool has_index(const fs::path& path) { return !read_index(path).empty(); }

void require_own(const fs::path& path, bool (*is_own)(const fs::path&)) {
  if (is_foreign(path, is_own))
    throw ItemError(path.string() + ": another program has put it there during the run. Move it, and run again");
}

void refuse_foreign_files(const Batch& batch, const Planner& planner) {
  std::vector<fs::path> collections{planner.paths().index()};
  if (const Settings& output = planner.job().output; output.has("merged"))
    collections.push_back(planner.paths().directory() / output.text("merged"));
  std::vector<std::string> foreign;
  for (const fs::path& path : collections) {
    if (is_foreign(path, has_index)) foreign.push_back(path);
  }
  for (const Entry& entry : batch.entries) {
    const fs::path path = planner.paths().result(entry.item);
    if (entry.state != Entry::State::pending) continue;
    if (is_foreign(path, is_result)) foreign.push_back(path);
    std::ranges::copy(planner.foreign_files(entry.item), std::back_inserter(foreign));
  }
  if (foreign.empty()) return;
  throw JobError(
      fmt::format("files that tomobatch did not write, wrote for another result, or cannot read, have the names of "
                  "this job's outputs:\n  {}\n"
                  "Not even --overwrite replaces them. Move them, or choose another output.directory",
                  first_few(foreign)));
}

std::string unfinished_work(const Entry& entry, const std::string& stored, const std::string& recipe) {
  return fmt::format("the unfinished work on {}: {}", entry.item.name, describe_changes(stored, recipe));
}

/// The same for unfinished work. That of an input that has been replaced is worth nothing, and starts over.
std::optional<std::string> examine_journal(Entry& entry, const Shape& shape, const Planner& planner,
                                           const std::string& recipe) {
  std::vector<double> works;
  std::vector<Share> done;
  const std::optional<Journal> journal =
      Journal::open(planner.paths().journal(entry.item), [&](const SlabRecord& record) {
        done.push_back(record.share);
        works.push_back(record.share.pass < std::ssize(shape.passes) ? shape.work_of(record.share) : 0);
      });
  if (!journal) return std::nullopt;
  const std::string& stored = journal->header().recipe;
  if (stored == recipe) {
    entry.resumes = has_work_files(entry, planner, journal->header().offsets, done);
    entry.work_done = entry.resumes ? std::reduce(works.begin(), works.end()) : 0;
  } else if (!works.empty() && have_same_input(stored, recipe)) {
    return unfinished_work(entry, stored, recipe);
  }
  return std::nullopt;
}

std::optional<std::string> examine_checkpoints(Entry& entry, const Planner& planner, const std::string& recipe) {
  for (const std::string& stored : checkpoint_recipes(planner.paths().checkpoints(entry.item))) {
    entry.has_checkpoint = entry.has_checkpoint || stored == recipe;
    if (stored != recipe && have_same_input(stored, recipe)) return unfinished_work(entry, stored, recipe);
  }
  return std::nullopt;
}

std::optional<std::string> examine_unfinished(Entry& entry, const Batch& batch, const Planner& planner,
                                              const std::string& recipe) {
  const std::optional<std::string> slabs = examine_journal(entry, batch.shape_of(entry), planner, recipe);
  const std::optional<std::string> solves = examine_checkpoints(entry, planner, recipe);
  return slabs ? slabs : solves;
}

std::uint64_t available_bytes(fs::path directory) {
  while (!fs::exists(directory)) directory = directory.parent_path();
  return fs::space(directory).available;
}

}  // namespace

void require_room_for_result(const fs::path& path) { require_own(path, is_result); }
void require_room_for_index(const fs::path& path) { require_own(path, has_index); }

void start_over(Batch& batch, Pool& pool) {
  pool.starts_over = true;
  for (const std::size_t place : pool.entries) {
    Entry& entry = batch.entries[place];
    if (entry.state == Entry::State::done) entry.state = Entry::State::pending, entry.has_wrong_map = true;
    entry.resumes = entry.has_checkpoint = false;
    entry.work_done = 0;
  }
}

void find_earlier_work(Batch& batch, const Planner& planner, bool overwrite) {
  std::vector<std::string> conflicts;
  for (Entry& entry : batch.entries) {
    throw_if_stopped();
    if (entry.state != Entry::State::pending) continue;
    const std::string recipe = batch.recipe_of(entry);
    std::optional<std::string> conflict = examine_result(entry, planner.paths().result(entry.item), recipe);
    examine_exports(entry, planner);
    if (entry.state == Entry::State::done) {
      Entry successor = entry;
      entry.has_successor = examine_unfinished(successor, batch, planner, recipe).has_value();
      continue;
    }
    const std::optional<std::string> unfinished = examine_unfinished(entry, batch, planner, recipe);
    if (!conflict) conflict = unfinished;
    if (conflict) conflicts.push_back(*conflict);
  }
  for (Pool& pool : batch.pools) reopen_pool(batch, pool, planner.paths());
  refuse_foreign_files(batch, planner);
  if (conflicts.empty() || overwrite) return;
  throw JobError(
      fmt::format("the output directory holds work whose job or input differs from this one:\n  {}\n"
                  "Add --overwrite to replace what differs, or choose another output.directory",
                  first_few(conflicts)));
}

DiskNeed disk_need(const Batch& batch, const Planner& planner, int ranks) {
  const Job& job = planner.job();
  DiskNeed need{.available = available_bytes(job.directory)};
  std::vector<std::uint64_t> temporary;
  for (const Entry& entry : batch.entries) {
    if (entry.state == Entry::State::failed) continue;
    const Shape& shape = batch.shape_of(entry);
    if (job.output.has("merged")) need.results += shape.result_bytes;
    if (entry.state == Entry::State::done) continue;
    std::uint64_t& own = temporary.emplace_back(job.compresses() ? shape.result_bytes : 0);
    if (entry.resumes) continue;  // its files have their room
    const std::uint64_t freed = std::min(shape.result_bytes + shape.export_bytes, entry.replaced_bytes);
    need.results += shape.result_bytes + shape.export_bytes - freed;
    own += freed + (batch.has_journal(entry) ? shape.scratch_bytes + entry.inflated_bytes : 0);
  }
  std::ranges::sort(temporary, std::greater());
  if (std::ranges::all_of(batch.pools, &std::string::empty, &Pool::fingerprint))
    temporary.resize(std::min(temporary.size(), most_open_items(ranks)));
  if (!temporary.empty())
    need.temporary = std::reduce(temporary.begin(), temporary.end()) + planner.missing_side_copy_bytes();
  return need;
}

void DiskNeed::require(const fs::path& directory) const {
  if (results + temporary <= available) return;
  throw ResourceError(
      fmt::format("{}: too little disk space: the job needs {} for results and {} while it works, but {} is free. "
                  "Free some, or choose another output.directory",
                  directory.string(), format_bytes(results), format_bytes(temporary), format_bytes(available)));
}

}  // namespace tomobatch
