// Systems in parts, on ranks that are threads.

#include <future>

#include "backend/slabs.hpp"
#include "backend_fixture.hpp"
#include "cone_reference.hpp"
#include "partition/split_operator.hpp"
#include "solvers/cgls.hpp"
#include "solvers/patchwise.hpp"
#include "solvers/slab_sirt.hpp"
#include "thread_team.hpp"

namespace tomobatch::testing {
namespace {

class FileInMemory final : public SpillFile {
 public:
  explicit FileInMemory(int writes_until_full) : writes_left_(writes_until_full) {}

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    const std::scoped_lock lock(mutex_);
    if (writes_left_-- == 0) throw ResourceError("the disk is full");
    bytes_.resize(std::max(bytes_.size(), offset + bytes.size()));
    std::ranges::copy(bytes, &bytes_[offset]);
  }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    const std::scoped_lock lock(mutex_);
    ASSERT_LE(offset + bytes.size(), bytes_.size());
    std::copy_n(&bytes_[offset], bytes.size(), bytes.begin());
  }
  bool is_used() const { return !bytes_.empty(); }

 private:
  std::mutex mutex_;
  std::vector<std::byte> bytes_;
  int writes_left_;
};

/// Calls `visit(part, place in its room, place in the whole)` for each line that the rank holds.
template <class Visit>
void for_lines(const Array& array, Visit visit) {
  const Extent whole = array.extent();
  for (Part& part : array.parts()) {
    const Region& region = part.region;
    for (Index line = 0; line < region.extent.slices * region.extent.lines; ++line) {
      const Index slice = region.first_slice + line / region.extent.lines;
      visit(part, line * whole.columns,
            (slice * whole.lines + region.line_at(line % region.extent.lines)) * whole.columns);
    }
  }
}

Array scatter(Operator& system_matrix, Domain domain, const Vector& values) {
  Array array = system_matrix.make(domain, 1);
  for_lines(array, [&](Part& part, Index own, Index whole) {
    const std::vector<float> line(&values[whole], &values[whole] + array.extent().columns);
    part.room.from_host(own, std::as_bytes(std::span(line)));
  });
  for (Part& part : array.parts()) part.mark_written(part.region.slices());
  return array;
}

void collect(const Array& array, Vector& values) {
  std::vector<float> line(array.extent().columns);
  for_lines(array, [&](const Part& part, Index own, Index whole) {
    part.read(own, std::as_writable_bytes(std::span(line)));
    std::ranges::copy(line, &values[whole]);
  });
}

Scan small_circle() { return circular_scan({21, 18, 40}, {25, 36, 44}, 2, 2); }
Scan layered_circle() { return circular_scan({66, 70, 90}, {40, 36, 60}, 3.6, 3.1); }
/// Its views stand in the order for layers, but its pixels are too coarse for them.
Scan coarse_circle() { return circular_scan({64, 64, 16}, {24, 20, 8}, 6, 6); }
Scan long_helix(Index views = 96) { return as_helix(circular_scan({16, 14, 120}, {22, views, 10}, 2, 2), 120); }

class SplitTest : public OnEachBackend {
 protected:
  struct Outcome {
    SplitPlan plan;
    std::size_t peak_bytes = 0;
    std::size_t bytes_sent = 0;
    bool used_a_file = false;
  };

  /// As in a run, a rank's failure makes the others give up.
  static Outcome on_ranks(const SplitDemand& demand, Memory memory, int ranks,
                          const std::function<void(Operator&)>& work, int writes_until_full = -1) {
    Outcome outcome{plan_split(demand, memory, ranks).value()};
    ThreadPost post;
    std::vector<std::unique_ptr<Device>> devices;
    std::deque<FileInMemory> files;
    for (int rank = 0; rank < ranks; ++rank)
      devices.push_back(open_device()), files.emplace_back(rank == 1 ? writes_until_full : -1);
    std::vector<std::future<void>> running;
    running.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      running.push_back(std::async(std::launch::async, [&, rank] {
        try {
          devices[rank]->attach_thread();
          ThreadPost::Member team(post, rank, ranks, devices[rank]->stop());
          SplitOperator system_matrix(*devices[rank], team, demand, outcome.plan, &files[rank]);
          work(system_matrix);
        } catch (const ResourceError&) {
          for (const auto& device : devices) device->stop().abort();
          throw;
        } catch (const Stopped&) {
          EXPECT_GE(writes_until_full, 0);
        }
      }));
    }
    for (int rank = 0; rank < ranks; ++rank) {
      running[rank].get();
      outcome.peak_bytes = std::max(outcome.peak_bytes, devices[rank]->memory().peak_in_use());
      outcome.used_a_file = outcome.used_a_file || files[rank].is_used();
    }
    outcome.bytes_sent = post.bytes_sent();
    return outcome;
  }

  static SplitDemand sirt_demand(const SirtSetup& setup) {
    return {.setup = setup.projector, .supersampling = setup.supersampling, .volumes = 4, .scans = 2, .projections = 2};
  }

  static std::function<void(Operator&)> sirt_work(const SirtSetup& setup, const Vector& rays, const Vector& mask,
                                                  Vector& solution) {
    return [&](Operator& system_matrix) {
      const Array volume = system_matrix.make(Domain::volume, 1);
      const Array measured = scatter(system_matrix, Domain::projections, rays);
      const Array kept = scatter(system_matrix, Domain::volume, mask);
      SirtWeights weights(system_matrix, {1, false, kept, measured, 1});
      Observer unobserved;
      SolveReport report;
      solve_sirt(system_matrix, setup, {measured, volume, kept, Field::uniform(0)}, weights, unobserved, report);
      system_matrix.device().synchronize();
      collect(volume, solution);
    };
  }

  /// On the device, partly beside it, and mostly in a file.
  static std::vector<Memory> memories_for(const SplitDemand& demand) {
    const std::size_t least = least_split_bytes(demand);
    return {{64 << 20, 0}, {6 * least, 64 << 20}, {3 * least, 0}};
  }

  Slab slab_of(const Vector& values, Extent extent) {
    return {device().upload<float>(std::vector<float>(values.begin(), values.end())), extent};
  }
};

TEST_P(SplitTest, ProjectionsFollowTheirFormulasInAnyCut) {
  for (const Scan& scan : {small_circle(), long_helix()}) {
    const SplitDemand demand{.setup = projector_setup(scan, 2), .volumes = 2, .scans = 2};
    const Vector x = random_vector(scan.volume_extent(1).voxels(), -0.5, 1);
    const Vector y = random_vector(scan.ray_extent(1).voxels(), -0.5, 1);
    const Vector expected_forward = ConeReference{scan}.forward(x);
    const Vector expected_backward = ConeReference{scan}.backward(y);
    for (const Memory memory : memories_for(demand)) {
      for (const int ranks : {1, 2, 5}) {
        Vector forward(y.size(), NAN);
        Vector backward(x.size(), NAN);
        on_ranks(demand, memory, ranks, [&](Operator& system_matrix) {
          const Array volume = scatter(system_matrix, Domain::volume, x);
          const Array rays = scatter(system_matrix, Domain::projections, y);
          const Array integrals = system_matrix.make(Domain::projections, 1);
          const Array sums = system_matrix.make(Domain::volume, 1);
          const auto projection = system_matrix.open(std::array{4.0F});
          for (const int subset : {0, 1}) {
            projection->load_volume(volume, Field::uniform(1));
            projection->forward(subset, {.integrals = &integrals});
            projection->load_rays(subset, rays, Field::uniform(0));
            projection->backward(subset, {sums});
          }
          collect(integrals, forward);
          collect(sums, backward);
        });
        EXPECT_LT(relative_error(forward, expected_forward), tolerance()) << memory.device << " on " << ranks;
        EXPECT_LT(relative_error(backward, expected_backward), tolerance()) << memory.device << " on " << ranks;
      }
    }
  }
}

TEST_P(SplitTest, SirtIsThatOfTheWholeAndKeepsToItsPlan) {
  for (const Scan& scan : {small_circle(), long_helix(), tilted(circular_scan({14, 12, 16}, {18, 20, 20}, 2, 2))}) {
    const SirtSetup setup{projector_setup(scan, 3), scan.poses.empty() ? 2 : 1, 3, 1, true};
    Vector rays = random_vector(scan.ray_extent(1).voxels(), 5, 6);
    rays[rays.size() / 2] = NAN;
    const Vector mask = random_mask(scan.volume_extent(1).voxels(), 0.95);
    Vector whole(mask.size());
    WholeOperator unsplit(device(), setup.projector, setup.supersampling);
    sirt_work(setup, rays, mask, whole)(unsplit);
    for (const Memory memory : memories_for(sirt_demand(setup))) {
      for (const int ranks : {1, 3}) {
        Vector split(mask.size(), NAN);
        const Outcome outcome = on_ranks(sirt_demand(setup), memory, ranks, sirt_work(setup, rays, mask, split));
        EXPECT_LT(relative_error(split, whole), 1e-4) << memory.device << " on " << ranks;
        // A CPU's host memory is its own.
        EXPECT_LE(outcome.peak_bytes, memory.device + (GetParam() == Backend::cpu ? memory.host : 0));
        EXPECT_TRUE(outcome.plan.file_bytes > 0 || !outcome.used_a_file);
      }
    }
  }
}

TEST_P(SplitTest, SirtInLayersIsThatOfTheWhole) {
  const Scan scan = layered_circle();
  const SirtSetup setup{projector_setup(scan), 1, 2};
  const Vector rays = random_vector(scan.ray_extent(1).voxels(), 5, 6);
  const Vector mask = random_mask(scan.volume_extent(1).voxels(), 0.95);
  Vector whole(mask.size());
  WholeOperator unsplit(device(), setup.projector);
  ASSERT_TRUE(unsplit.name().starts_with("cone in layers"));
  sirt_work(setup, rays, mask, whole)(unsplit);
  const std::size_t least = least_split_bytes(sirt_demand(setup));
  for (const auto& [memory, ranks] : {std::pair(Memory{64 << 20}, 5), {{2 * least, 0}, 1}}) {
    Vector split(mask.size(), NAN);
    EXPECT_LE(on_ranks(sirt_demand(setup), memory, ranks, sirt_work(setup, rays, mask, split)).peak_bytes,
              memory.device);
    EXPECT_LT(relative_error(split, whole), 1e-4) << ranks;
  }
}

TEST_P(SplitTest, CglsIsThatOfTheWhole) {
  const Scan scan = small_circle();
  const Vector rays = ConeReference{scan}.forward(random_vector(scan.volume_extent(1).voxels()));
  const auto solve_into = [&](Vector& solution) {
    return [&](Operator& system_matrix) {
      const Array volume = system_matrix.make(Domain::volume, 1);
      Observer unobserved;
      SolveReport report;
      solve_cgls(system_matrix, 8, scatter(system_matrix, Domain::projections, rays), volume, unobserved, report);
      collect(volume, solution);
    };
  };
  const SplitDemand demand = cgls_demand(projector_setup(scan));
  Vector whole(scan.volume_extent(1).voxels());
  WholeOperator unsplit(device(), demand.setup);
  solve_into(whole)(unsplit);
  for (const Memory memory : memories_for(demand)) {
    Vector split(whole.size(), NAN);
    EXPECT_LE(on_ranks(demand, memory, 2, solve_into(split)).peak_bytes,
              memory.device + (GetParam() == Backend::cpu ? memory.host : 0));
    EXPECT_LT(relative_error(split, whole), 1e-4) << memory.device;
  }
}

TEST_P(SplitTest, OnlySharedRowsTravel) {
  for (const auto& [scan, ranks, share] : {std::tuple(small_circle(), 2, 0.15), {long_helix(480), 3, 0.3}}) {
    const Outcome outcome = on_ranks({.setup = projector_setup(scan)}, {64 << 20}, ranks, [](Operator& system_matrix) {
      const auto projection = system_matrix.open(std::array{4.0F});
      projection->load_volume(Field::uniform(1), Field::uniform(1));
      projection->forward(0, {});
    });
    EXPECT_GT(outcome.bytes_sent, 0);
    EXPECT_LT(outcome.bytes_sent, share * scan.ray_extent(1).bytes());
  }
}

TEST_P(SplitTest, AFailureInMidExchangeEndsAllRanks) {
  const Scan scan = small_circle();
  const SirtSetup setup{projector_setup(scan), 1, 1000};
  const Vector rays(scan.ray_extent(1).voxels(), 1);
  const Vector mask(scan.volume_extent(1).voxels(), 1);
  Vector unused(mask.size());
  for (const int writes : {1500, 1777, 2100}) {
    EXPECT_THROW(on_ranks(sirt_demand(setup), memories_for(sirt_demand(setup)).back(), 3,
                          sirt_work(setup, rays, mask, unused), writes),
                 ResourceError);
  }
}

TEST_P(SplitTest, FbpByPatchesHasTheBitsOfTheWhole) {
  for (Scan scan : {small_circle(), layered_circle(), coarse_circle()}) {
    std::ranges::shuffle(scan.angles, random());
    const FbpSetup setup{scan, Filter::hann, 3, precision(), 1};
    const Slab measured = slab_of(random_vector(scan.ray_extent(1).voxels()), scan.ray_extent(1));
    const Slab whole = device().make_slab(scan.volume_extent(1), Field::uniform(0));
    Fbp(device(), setup).add(measured, {0, scan.rows}, whole, {0, scan.nz});
    device().synchronize();
    const auto read = [&](std::span<const int> lines, Range rows) {
      Slab patch = device().make_slab({scan.columns, std::ssize(lines), rows.count});
      device().apply(patch, ops::PickLines{measured.slices(rows), device().upload(lines).get()});
      return patch;
    };
    const Slab split = device().make_slab(whole.extent, Field::uniform(0));
    for (const Range slices : cut({0, scan.nz}, 13))
      add_fbp_in_patches(device(), setup, read,
                         {std::max<Index>(7, FbpPatches(setup, slices.count).least(1).views), scan.rows},
                         split.slices(slices), slices);
    EXPECT_TRUE(download(split) == download(whole));
  }
}

TEST_P(SplitTest, AProjectionByBoxesHasTheBitsOfTheWhole) {
  for (const Scan& scan : {small_circle(), layered_circle(), coarse_circle()}) {
    const Slab volume = slab_of(random_vector(scan.volume_extent(1).voxels()), scan.volume_extent(1));
    const Slab whole = device().make_slab(scan.ray_extent(1));
    const auto projector = device().make_projector({scan, 1, Precision::float32});
    const auto projection = projector->open(std::array{1.0F});
    projection->load_volume(volume.field(), Field::uniform(1));
    projection->forward(0, {.integrals = whole.values});
    const auto read = [&](const VoxelBox& box) {
      return cut_from(device(), volume, {box.x.count, box.y.count, box.slices.count},
                      {box.x.first, box.y.first, box.slices.first});
    };
    for (const Index thickness : {1, 8, 19, 21, 40}) {
      const Slab split = device().make_slab(whole.extent, Field::uniform(NAN));
      for (const Range rows : cut({0, scan.rows}, 17))
        project_in_boxes(device(), {scan, 1, Precision::float32}, 1, read, thickness, split.slices(rows), rows);
      EXPECT_TRUE(download(split) == download(whole)) << thickness;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, SplitTest, ::testing::Values(Backend::cpu, Backend::gpu, Backend::gpu_float32),
                         backend_name);

TEST(SplitPlan, TakesTheDeviceThenTheHostAndOnlyThenAFile) {
  constexpr std::size_t kGibibyte = std::size_t{1} << 30;
  // Two volumes of 4 GiB, and three scans of 2.8.
  const SplitDemand demand{
      .setup = {circular_scan({1024, 1024, 1024}, {1024, 720, 1024}, 2, 2)}, .volumes = 2, .scans = 2};
  EXPECT_TRUE(plan_split(demand, {10 * kGibibyte, 20 * kGibibyte}, 4)->is_on_device());
  const SplitPlan streamed = plan_split(demand, {4 * kGibibyte, 17 * kGibibyte}, 1).value();
  EXPECT_FALSE(streamed.is_on_device());
  EXPECT_EQ(streamed.file_bytes, 0);
  EXPECT_EQ(streamed.slab_slices, 512);
  EXPECT_EQ(plan_split(demand, {4 * kGibibyte, 13 * kGibibyte}, 1)->file_bytes, 0);
  EXPECT_GT(plan_split(demand, {4 * kGibibyte, 12 * kGibibyte}, 1)->file_bytes, 0);
  EXPECT_TRUE(plan_split(demand, {least_split_bytes(demand)}, 1));
  EXPECT_FALSE(plan_split(demand, {least_split_bytes(demand) - 1}, 1));
}

}  // namespace
}  // namespace tomobatch::testing
