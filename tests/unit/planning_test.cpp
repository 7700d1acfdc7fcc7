#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "core/text.hpp"
#include "cuda/planar/tile_plan.hpp"
#include "mpi/host.hpp"
#include "resume/item_progress.hpp"
#include "scans.hpp"

namespace tomobatch::testing {
namespace {

using Uuids = std::vector<std::string>;
using Choices = std::vector<std::optional<int>>;

RankFacts rank_on(int node, Uuids gpus, std::vector<int> cores = {0, 1, 2, 3, 4, 5, 6, 7}) {
  return {.host = "node" + std::to_string(node),
          .node = node,
          .gpus = std::move(gpus),
          .cores = std::move(cores),
          .node_cores = 8,
          .node_memory = 1 << 30};
}

Choices gpus_of(const std::vector<RankFacts>& ranks) {
  Choices gpus;
  for (const Seat& seat : assign_seats(ranks, true)) gpus.push_back(seat.gpu);
  return gpus;
}

std::string warnings_of(const std::vector<RankFacts>& ranks) {
  return join(seating_warnings(ranks, assign_seats(ranks, true)), "\n");
}

TEST(Placement, WithGresEachRankTakesTheCardAtItsLocalRank) {
  // Ranks alternate between the nodes, as in Slurm's cyclic distribution.
  const std::vector ranks{rank_on(0, {"a", "b"}), rank_on(1, {"c", "d"}), rank_on(0, {"a", "b"}),
                          rank_on(1, {"c", "d"})};
  EXPECT_EQ(gpus_of(ranks), (Choices{0, 0, 1, 1}));
  EXPECT_EQ(warnings_of(ranks), "");
}

TEST(Placement, WithGpusPerTaskEachRankTakesItsOwnNumberZero) {
  const std::vector ranks{rank_on(0, {"a"}, {0, 1}), rank_on(0, {"b"}, {2, 3}), rank_on(0, {"c"}, {4, 5})};
  EXPECT_EQ(gpus_of(ranks), (Choices{0, 0, 0}));
  EXPECT_EQ(assign_seats(ranks, true)[2].threads, 2);
  EXPECT_EQ(warnings_of(ranks), "");
}

TEST(Placement, UnderMpirunSpareRanksShareACardAndAllShareTheCores) {
  const std::vector ranks(3, rank_on(0, {"a", "b"}));
  const std::vector<Seat> seats = assign_seats(ranks, true);
  EXPECT_EQ(gpus_of(ranks), (Choices{0, 1, 0}));
  EXPECT_EQ(seats[0].gpu_sharers, 2);
  EXPECT_EQ(seats[1].gpu_sharers, 1);
  EXPECT_EQ(seats[1].threads, 2);
  EXPECT_LT(seats[1].host_memory, ranks[1].node_memory / 3);
  EXPECT_NE(warnings_of(ranks).find("ranks 0, 2 share one GPU"), std::string::npos);
  EXPECT_FALSE(assign_seats(ranks, false)[0].gpu);
}

TEST(Placement, WarnsOfPinningOnlyWhileCoresStandIdle) {
  std::vector ranks{rank_on(0, {}, {0}), rank_on(0, {}, {1})};
  EXPECT_NE(warnings_of(ranks).find("pinned to one core"), std::string::npos);
  ranks[0].node_cores = ranks[1].node_cores = 2;
  EXPECT_EQ(warnings_of(ranks), "");
}

TEST(MemoryAllowance, IsTheTightestOfTheNodeAndTheCgroupsAbove) {
  const fs::path root = fs::path(::testing::TempDir()) / ("tomobatch-cgroup-" + std::to_string(getpid()));
  const auto write = [&](const fs::path& path, const std::string& text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 800 kB\n");
  EXPECT_EQ(memory_allowance(root), 800 * 1024);
  write("proc/self/cgroup", "0::/slurm/job/step\n");
  write("sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/slurm/job/memory.max", "500000\n");
  EXPECT_EQ(memory_allowance(root), 500000);
  write("proc/self/cgroup", "5:cpu:/\n4:memory:/job\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "300000\n");
  EXPECT_EQ(memory_allowance(root), 300000);
  fs::remove_all(root);
}

TEST(ItemProgress, EachSliceOfEachPassIsDoneOnceAcrossRestarts) {
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    const auto up_to = [&](Index most) { return std::uniform_int_distribution<Index>(1, most)(random); };
    const Index volumes = up_to(4);
    const Index slices = up_to(23);
    const int passes = static_cast<int>(up_to(3));
    std::vector<SlabRecord> journal;
    std::vector<int> passes_done(volumes * slices);
    for (bool complete = false; !complete;) {
      const Index slab = up_to(30);
      const Shape shape{volumes, std::vector(passes, PassShape{slices, slab}), slices <= slab ? 2 * slab / slices : 0};
      ItemProgress progress(shape);
      for (const SlabRecord& record : journal) progress.record(record);
      while (const std::optional<Share> share = progress.claim(passes)) {
        if (up_to(4) == 1) continue;  // its rank is killed
        for (Index volume = share->groups.first; volume < share->groups.end(); ++volume) {
          for (const Tally& tally : progress.tallies(volume)) ASSERT_EQ(tally.counts.at(0), slices);
          for (Index slice = share->slices.first; slice < share->slices.end(); ++slice) {
            int& done = passes_done.at(volume * slices + slice);
            ASSERT_EQ(done, std::max(0, share->pass));
            done = share->pass == Share::kAllPasses ? passes : done + 1;
          }
        }
        progress.record(
            journal.emplace_back(SlabRecord{*share, {.counts = {static_cast<std::uint64_t>(share->slices.count)}}}));
      }
      complete = progress.is_complete();
    }
    EXPECT_EQ(passes_done, std::vector(volumes * slices, passes));
  }
}

TEST(TilePlan, CoversEveryRayOnceWithinSharedMemory) {
  std::map<std::string, Scan> scans = awkward_scans();
  scans["large"] = standard_scan(4096, 3001);
  scans["large and sparse"] = with_grid(standard_scan(4096, 30), 2048, 2048, 2);
  scans["large and fine"] = with_grid(standard_scan(2048, 100), 4096, 4096, 0.5);
  for (const auto& [name, scan] : scans) {
    for (const std::size_t shared_bytes : {99 << 10, 227 << 10}) {
      SCOPED_TRACE(name);
      const std::optional<gpu::TilePlan> plan =
          gpu::plan_tiles(scan, make_subsets(scan, 1)[0], ProjectorSetup{scan}.weighing(), Precision::mixed,
                          {shared_bytes, shared_bytes > 200 << 10});
      ASSERT_TRUE(plan);
      std::vector<char> covered(scan.ray_extent(1).cells());
      for (const gpu::ForwardBlock& block : plan->forward) {
        for (int view = block.first_view; view < block.first_view + block.views; ++view) {
          for (int column = block.first_column; column < block.end_column; ++column)
            ++covered[view * scan.columns + column];
        }
      }
      EXPECT_EQ(std::ranges::count(covered, 1), std::ssize(covered));
      const int rows = std::max(plan->forward_rows, plan->backward.stages * plan->backward.stage_rows());
      EXPECT_LT(rows * gpu::row_bytes(gpu::kMaxLanes), shared_bytes);
      const int box_rows =
          std::max(plan->warpgroup_rows, plan->warpgroup_backward.value_or(gpu::BoxStages{}).group_rows());
      EXPECT_LT(2 * box_rows * gpu::kBoxRowBytes, shared_bytes);
    }
  }
}

TEST(Text, ReadsSizesAndNumbersAsTyped) {
  EXPECT_EQ(parse_bytes("8GiB"), std::size_t{8} << 30);
  EXPECT_EQ(parse_bytes("1.5 g"), std::size_t{3} << 29);
  EXPECT_EQ(parse_bytes("500MB"), 500'000'000);
  EXPECT_EQ(parse_number("010"), 10);
  EXPECT_EQ(parse_number("+1e3"), 1000);
  for (const char* text : {"", "GiB", "-1G", "8 gigs", "1,5G"}) EXPECT_FALSE(parse_bytes(text)) << text;
  for (const char* text : {"", "1,5", "nan", "inf", "0x10", "1e999", "3 4"}) EXPECT_FALSE(parse_number(text)) << text;
}

}  // namespace
}  // namespace tomobatch::testing
