// The journal, the scheduler and a worker, without the program around them.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "cpu/cpu_device.hpp"
#include "cpu/planar_projector.hpp"
#include "io/image_file.hpp"
#include "mpi/world.hpp"
#include "plan/teams.hpp"
#include "resume/earlier_runs.hpp"
#include "run/scheduler.hpp"
#include "run/worker.hpp"

namespace tomobatch::testing {
namespace {

class InFolder : public ::testing::Test {
 protected:
  InFolder() { make_folders(folder_); }
  ~InFolder() override { fs::remove_all(folder_); }

  const fs::path folder_ = fs::path(::testing::TempDir()) / fmt::format("tomobatch-queue-{}", getpid());
};

class JournalTest : public InFolder {
 protected:
  static SlabRecord record_of(Index first) { return {.share = {{0, 1}, {first, 1}, 0}, .tally = {.counts = {7, 8}}}; }

  std::optional<Journal> open(std::vector<Index>& firsts) const {
    return Journal::open(path_, [&](const SlabRecord& record) {
      EXPECT_EQ(record.tally.counts, record_of(0).tally.counts);
      firsts.push_back(record.share.slices.first);
    });
  }

  /// Returns the file's size after the header and after each of three records.
  std::vector<std::size_t> write_three() const {
    Journal journal = Journal::create(path_, {"a recipe", {{"data", 4096}}});
    std::vector<std::size_t> ends{fs::file_size(path_)};
    for (const Index first : {0, 1, 2}) journal.append(record_of(first)), ends.push_back(fs::file_size(path_));
    return ends;
  }

  const fs::path path_ = folder_ / "journal";
};

TEST_F(JournalTest, CutAtAnyByteItHasTheRecordsBeforeAndGoesOn) {
  const std::vector<std::size_t> ends = write_three();
  const std::string whole = read_file(path_).value();
  for (std::size_t length = 0; length <= whole.size(); length += length + 7 < whole.size() ? 7 : 1) {
    write_file(path_, whole.substr(0, length));
    std::vector<Index> firsts;
    std::optional<Journal> journal = open(firsts);
    ASSERT_EQ(journal.has_value(), length >= ends[0]);
    if (!journal) continue;
    EXPECT_EQ(journal->header().recipe, "a recipe");
    EXPECT_EQ(journal->header().offsets.at("data"), 4096);
    std::vector<Index> expected;
    while (expected.size() < 3 && ends[expected.size() + 1] <= length) expected.push_back(std::ssize(expected));
    EXPECT_EQ(firsts, expected);
    journal->append(record_of(9));
    expected.push_back(9);
    open(firsts = {});
    EXPECT_EQ(firsts, expected);
  }
}

TEST_F(JournalTest, RecordsBehindADamagedOneDoNotComeBack) {
  const std::vector<std::size_t> ends = write_three();
  std::string bytes = read_file(path_).value();
  bytes[ends[2] - 1] ^= 1;
  write_file(path_, bytes);
  std::vector<Index> firsts;
  open(firsts)->append(record_of(9));
  EXPECT_EQ(firsts, std::vector<Index>{0});
  open(firsts = {});
  EXPECT_EQ(firsts, (std::vector<Index>{0, 9}));
}

const DeviceModel kCpuModel{DeviceKind::cpu, cpu::projector_bytes, 64 << 20, 8e9, 0.6e9, 0.5e9};

/// A job that equalizes a volume of ten slices in slabs of four, and three of one slice.
class QueueTest : public InFolder {
 protected:
  using Kind = Assignment::Kind;

  QueueTest() {
    for (const auto& [name, slices] : {std::pair("large", 10), {"a", 1}, {"b", 1}, {"c", 1}}) {
      const Layout layout{.extent = {8, 8, slices}, .affine = InputFile().affine};
      ThreadPool alone(1);
      const auto path_of = [path = folder_ / fmt::format("{}.nii", name)](Index) { return path; };
      ImageFile{.layout = layout}.publish(
          path_of, [](Index slice) { return std::vector<float>(64, slice); }, alone);
    }
    write_file(
        folder_ / "job.yaml",
        "{input: {files: '*.nii'}, pipeline: [equalize], output: {directory: out}, resources: {slab_slices: 4}}");
    planner_.emplace(job_.emplace(load_job({folder_ / "job.yaml"})));
    batch_ = plan_batch(*planner_, machine_);
    make_folders(planner_->paths().temporary());
    make_folders(planner_->paths().folder(large().item));
  }

  Entry& large() { return batch_.entries.back(); }

  static void finish(Scheduler& scheduler, const Task& task, Outcome::State state = Outcome::State::done) {
    for (const Assignment& own : task.assignments) {
      const Tally tally{.counts = {static_cast<std::uint64_t>(own.share.slices.count)}};
      scheduler.record({own.kind, own.entry, state, "an error", {own.share, tally}});
    }
  }

  static std::vector<Task> all_tasks(Scheduler& scheduler) {
    std::vector<Task> tasks;
    while (std::optional<Task> task = scheduler.next_task()) tasks.push_back(std::move(*task));
    return tasks;
  }

  Machine machine_{kCpuModel, {1 << 30}, 2};
  std::optional<Job> job_;
  std::optional<Planner> planner_;
  Batch batch_;
};

TEST_F(QueueTest, SmallItemsShareATaskAndALargeOneGoesPassByPass) {
  Scheduler scheduler(batch_, *planner_, 2);
  const Task prepare = scheduler.next_chore().value();
  EXPECT_EQ(prepare.assignments.at(0).kind, Kind::prepare);
  EXPECT_FALSE(scheduler.next_chore());
  const std::vector<Task> small = all_tasks(scheduler);
  ASSERT_EQ(small.size(), 1);
  EXPECT_EQ(small[0].assignments.size(), 3);
  finish(scheduler, small[0]);
  finish(scheduler, prepare);

  for (int pass = 0; pass < 3; ++pass) {
    const std::vector<Task> slabs = all_tasks(scheduler);
    std::vector<Range> slices;
    for (const Task& slab : slabs) {
      const Assignment& own = slab.assignments.at(0);
      slices.push_back(own.share.slices);
      EXPECT_EQ(own.share.pass, pass);
      EXPECT_EQ(own.tallies.size(), pass);
      for (const Tally& tally : own.tallies) EXPECT_EQ(tally.counts.at(0), 10);
      EXPECT_FALSE(scheduler.next_task() || scheduler.next_chore());
      finish(scheduler, slab);
    }
    EXPECT_EQ(slices, (std::vector<Range>{{0, 4}, {4, 4}, {8, 2}}));
  }
  const Task publish = scheduler.next_chore().value();
  EXPECT_EQ(publish.assignments.at(0).kind, Kind::publish);
  finish(scheduler, publish);
  EXPECT_EQ(batch_.count(Entry::State::done), 4);
  EXPECT_NEAR(scheduler.unassigned_work(), 0, 1e-15);
}

TEST_F(QueueTest, ANewSchedulerHandsOutWhatTheJournalLacks) {
  {
    Scheduler scheduler(batch_, *planner_, 2);
    finish(scheduler, scheduler.next_chore().value());
    finish(scheduler, all_tasks(scheduler).at(1));
  }
  large().resumes = true;
  Scheduler scheduler(batch_, *planner_, 1);
  EXPECT_FALSE(scheduler.next_chore());
  const std::vector<Task> tasks = all_tasks(scheduler);
  ASSERT_EQ(tasks.size(), 3);
  EXPECT_EQ(tasks[0].assignments[0].share.slices, (Range{0, 4}));
  EXPECT_EQ(tasks[1].assignments[0].share.slices, (Range{8, 2}));
}

TEST_F(QueueTest, AFailedSlabEndsItsItemAlone) {
  Scheduler scheduler(batch_, *planner_, 2);
  finish(scheduler, scheduler.next_chore().value());
  const Task first = scheduler.next_task().value();
  const Task second = scheduler.next_task().value();
  finish(scheduler, first, Outcome::State::failed);
  finish(scheduler, second);
  for (const Task& task : all_tasks(scheduler)) {
    EXPECT_EQ(task.assignments[0].kind, Kind::whole);
    finish(scheduler, task);
  }
  EXPECT_EQ(large().state, Entry::State::failed);
  EXPECT_EQ(large().error, "an error");
  EXPECT_EQ(batch_.count(Entry::State::done), 3);
}

TEST_F(QueueTest, AWorkerDoesNotWaitForMemoryThatCannotCome) {
  Scheduler scheduler(batch_, *planner_, 1);
  const Machine tight{kCpuModel, {1}};
  const auto device = cpu::open_device({});
  const auto ranks = join_world();
  Worker worker(*planner_, tight, *device, *ranks);
  worker.give(scheduler.next_task().value());
  Report report;
  while (report.outcomes.empty()) report = worker.take_report(std::chrono::milliseconds(100));
  for (const Outcome& outcome : report.outcomes) EXPECT_EQ(outcome.state, Outcome::State::done) << outcome.error;
}

TEST(Teams, TakeOneLargeItemTogetherAndManySideBySide) {
  EXPECT_EQ(team_sizes(8), (std::vector{1, 2, 4, 8}));
  EXPECT_EQ(team_sizes(7), (std::vector{1, 2, 3, 7}));
  using Home = Split::Home;
  PassShape pass{.slices = 100, .work = 1, .splits = {{Home::device, 2}, {Home::device, 4}}};
  for (Split& split : pass.splits) split.extra_seconds = split.ranks;
  const auto team = [&](Index count, double other_work = 0, int ranks_per_device = 1) {
    return choose_split(pass, {kCpuModel, {}, 4, ranks_per_device}, count, other_work)
        .value_or(Split{.ranks = 0})
        .ranks;
  };
  EXPECT_EQ(team(1), 4);
  EXPECT_EQ(team(2), 2);
  EXPECT_EQ(team(4), 0);
  EXPECT_EQ(team(1, 1000), 0);
  EXPECT_EQ(team(1, 0, 4), 0);

  pass.work = 0.01;
  EXPECT_EQ(team(1), 0);
  pass.fits_unsplit = false;
  pass.splits.push_back({Home::files, 1});
  EXPECT_EQ(team(100), 2);
}

}  // namespace
}  // namespace tomobatch::testing
