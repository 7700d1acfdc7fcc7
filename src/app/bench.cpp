#include <fmt/format.h>

#include <future>
#include <numeric>
#include <random>

#include "algorithms/equalization.hpp"
#include "algorithms/phantom.hpp"
#include "app/commands.hpp"
#include "app/devices.hpp"
#include "backend/slabs.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "cuda/gpu_device.hpp"
#include "mpi/world.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

const Field kAll = Field::uniform(1);

/// Names with values, printed as lines or as one JSON object.
class Figures {
 public:
  void add(const std::string& name, double number) { entries_.push_back({name, fmt::format("{:.6g}", number), false}); }
  void add(const std::string& name, const std::string& text) { entries_.push_back({name, text, true}); }

  void print(bool json) const {
    std::vector<std::string> parts;
    for (const auto& [name, value, is_text] : entries_) {
      parts.push_back(json ? fmt::format("\"{0}\": {2}{1}{2}", name, value, is_text ? "\"" : "")
                           : fmt::format("{:<28}{}", name, value));
    }
    fmt::print("{}\n", json ? "{" + join(parts, ", ") + "}" : join(parts, "\n"));
  }

 private:
  struct Figure {
    std::string name;
    std::string value;
    bool is_text;
  };
  std::vector<Figure> entries_;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Slices go in stacks, each through all iterations. A stack's first iteration includes its set-up, and is left out.
class Laps final : public Observer {
 public:
  explicit Laps(int iterations) : iterations_(iterations) {}

  double seconds_per_iteration() const { return seconds_; }

  void advance(Index /*systems*/) override {
    laps_.push_back(std::exchange(lap_, {}).seconds());
    if (std::ssize(laps_) < iterations_) return;
    seconds_ += median({laps_.begin() + 1, laps_.end()});
    laps_.clear();
  }

 private:
  int iterations_;
  Stopwatch lap_;
  std::vector<double> laps_;
  double seconds_ = 0;
};

Slab repeated(Device& device, const std::vector<float>& slice, Extent extent) {
  const Slab one(device.upload<float>(slice), extent.with_slices(1));
  return device.make_slab(extent, one.field());
}

Scan scan_of(const BenchOptions& options) {
  Scan scan = standard_scan(options.size, options.angles);
  scan.center = options.center.value_or(scan.center);
  if (!(scan.center >= 0 && scan.center <= options.size - 1)) throw JobError("--center: it is not on the detector");
  if (options.beam == "parallel") return scan;
  // A full turn, 14 degrees to each side.
  scan.beam = options.beam == "fan" ? Beam::fan : Beam::cone;
  scan.source_to_axis = 2.0 * (options.size + 2);
  scan.source_to_detector = 2 * scan.source_to_axis;
  scan.row_size = scan.pixel_size = 2;
  for (double& angle : scan.angles) angle *= 2;
  if (scan.beam == Beam::fan) return scan;
  scan.source_to_axis = 2.0 * std::max(options.size, 2);
  scan.source_to_detector = 1.5 * scan.source_to_axis;
  scan.row_size = scan.pixel_size = 1.5;
  scan.row_window.count = scan.slice_window.count = scan.rows = scan.nz = options.slices;
  scan.center_row = 0.5 * (scan.rows - 1);
  return scan;
}

Slab phantom_of(Device& device, Extent extent) {
  Slab slab = device.make_slab(extent);
  device.threads().for_each(extent.slices, [&](Index z) {
    std::vector<float> slice(extent.cells());
    device.attach_thread();
    Phantom(extent).draw_slice(z, slice);
    device.copy(slab.slices({z, 1}).values, slice.data(), slice.size() * sizeof(float));
  });
  return slab;
}

/// Every system has the same phantom.
Slab projections_of(Device& device, const ProjectorSetup& setup, Index systems) {
  const Slab truth = phantom_of(device, setup.scan.volume_extent(1));
  Slab rays = device.make_slab(setup.scan.ray_extent(1));
  const auto projector = device.make_projector({setup.scan, 1, setup.precision, setup.is_one_slice});
  const auto projection = projector->open(std::array{1.0F});
  projection->load_volume(truth.field(), kAll);
  projection->integrate(0, rays.values);
  return systems == 1 ? std::move(rays) : device.make_slab(setup.scan.ray_extent(systems), rays.field());
}

void time_sirt(Device& device, const BenchOptions& options, std::size_t gpu_bytes, Figures& figures) {
  const Scan scan = scan_of(options);
  if (options.subsets > options.angles) throw JobError("--subsets: there are more than angles");
  const SirtSetup setup{
      .projector = {scan, options.subsets, options.precision == "mixed" ? Precision::mixed : Precision::float32,
                    options.slices == 1},
      .iterations = options.iterations,
      .momentum = options.momentum};
  const Index systems = scan.systems_in(options.slices);
  const Slab measured = projections_of(device, setup.projector, systems);
  const Slab volume = device.make_slab(scan.volume_extent(systems), Field::uniform(0));

  // These keep everything, so that the work and the error stay the same.
  const Slab volume_mask = options.masked ? device.make_slab(volume.extent, kAll) : Slab();
  const Slab sinogram_mask = options.masked ? device.make_slab(measured.extent, kAll) : Slab();
  const float bound = options.masked ? 10 : INFINITY;
  // As a run on a GPU does.
  const std::size_t taken = 4 * (measured.extent.bytes() + volume.extent.bytes());
  const auto spare_volumes =
      static_cast<int>(std::min<std::size_t>(scan.couples_slices() ? options.subsets - 1 : 0,
                                             (gpu_bytes - std::min(gpu_bytes, taken)) / volume.extent.bytes()));
  const SlabProblem problem{measured,
                            volume,
                            volume_mask.field_or(1),
                            sinogram_mask.field_or(1),
                            Field::uniform(-bound),
                            Field::uniform(bound),
                            spare_volumes};

  const Stopwatch whole;
  auto solver = std::make_unique<SlabSirt>(device, setup);
  Laps laps(options.iterations);
  solver->solve(problem, laps);
  const double seconds = laps.seconds_per_iteration();
  figures.add("seconds", whole.seconds());
  const auto peak = static_cast<double>(device.memory().peak_held());
  figures.add("projector", solver->projector_name());
  solver.reset();

  const Slab expected = phantom_of(device, scan.volume_extent(1));
  const SlabView last = volume.slices({options.slices - expected.extent.slices, expected.extent.slices});
  device.apply(last, ops::SubtractFrom{expected.field()});
  figures.add("beam", options.beam);
  figures.add("angles", options.angles);
  figures.add("iterations", options.iterations);
  figures.add("error", std::sqrt(summarize_all(device, last).squares /
                                 std::max(1e-30, summarize_all(device, expected).squares)));
  figures.add("memory_ratio", peak / static_cast<double>(measured.extent.bytes() + volume.extent.bytes()));
  figures.add("seconds_per_iteration", seconds);
  figures.add("gups", 2 * scan.updates() * static_cast<double>(systems) / seconds / 1e9);
}

/// Gigabytes a second, reads and writes both counted, for noise and for data that is mostly one value.
void time_equalization(Device& device, const BenchOptions& options, Figures& figures) {
  const Extent extent{options.size, options.size, options.slices};
  const std::array binning{Binning::over(0, 1, 256)};
  std::mt19937 random;
  for (const auto& [name, noisy_share] : {std::pair{"noise", 1.0F}, std::pair{"flat", 0.01F}}) {
    std::vector<float> slice(extent.cells());
    std::uniform_real_distribution<float> uniform;
    for (float& value : slice) value = uniform(random) < noisy_share ? uniform(random) : 0;
    const Slab source = repeated(device, slice, extent);
    const Slab target = device.make_slab(extent);
    const auto time = [&](const std::string& label, double passes, const auto& action) {
      std::vector<double> laps;
      for (int i = 0; i <= options.iterations; ++i) {
        device.copy(target.values, source.values, extent.bytes());
        const Stopwatch lap;
        action();
        device.synchronize();
        laps.push_back(lap.seconds());
      }
      figures.add(label + "_gbps", passes * static_cast<double>(extent.bytes()) / median(laps) / 1e9);
    };
    std::vector<std::uint64_t> counts;
    const std::string suffix = std::string("_") + name;
    time("copy" + suffix, 2, [&] { device.copy(target.values, source.values, extent.bytes()); });
    time("range" + suffix, 1, [&] { device.summarize(target, kAll); });
    time("histogram" + suffix, 1, [&] { counts = device.histogram(target, kAll, binning); });
    time("map" + suffix, 2, [&] { map_levels(device, target, binning, equalizing_levels(counts)); });
  }
}

/// The stage itself, as a job runs it on a volume that one slab holds: a noisy phantom, with scikit-image's defaults.
void time_adaptive(Device& device, const BenchOptions& options, Figures& figures) {
  const Layout layout{.extent = {options.size, options.size, options.slices}};
  const Slab source = phantom_of(device, layout.extent);
  device.apply(source, ops::AddNoise{1e3, 0, 0, layout.extent.cells()});
  const StageType& type = stage_type("equalize");
  Value given = Value::map();
  given.set("method", Value::scalar("adaptive"));
  Mistakes mistakes;
  std::vector<std::string> warnings;
  InputUse use;
  const std::unique_ptr<Stage> stage =
      type.plan({Settings(given, type.parameters, type.name, {}, mistakes), layout, {}, {}, {}, {}, "", warnings, use});
  RunContext context{device};
  std::vector<double> laps;
  for (int i = 0; i <= options.iterations; ++i) {
    Piece piece{.data = copy_of(device, source),
                .slices = {0, options.slices},
                .wanted = {0, options.slices},
                .sides = std::vector<Slab>(1)};
    const std::array pieces{&piece};
    device.synchronize();
    const Stopwatch lap;
    while (std::ssize(piece.tallies) < stage->traits().rounds) piece.tallies.push_back(stage->gather(device, piece));
    stage->run(context, pieces);
    device.synchronize();
    laps.push_back(lap.seconds());
  }
  figures.add("seconds", median(laps));
}

/// Each rank sends a volume to the next while it receives one, from device to device as a split solve does. Returns
/// whether this is the rank that reports.
bool time_exchange(Device& device, const BenchOptions& options, Figures& figures) {
  std::unique_ptr<Ranks> ranks = join_world();
  if (ranks->size() < 2) throw JobError("--stage exchange: start it on two ranks or more, with mpirun or srun");
  std::vector<int> members(ranks->size());
  std::iota(members.begin(), members.end(), 0);
  const std::unique_ptr<Team> team = ranks->join_team(1, members, device.stop());
  const Extent extent{options.size, options.size, options.slices};
  const Slab sent = device.make_slab(extent, Field::uniform(1));
  const Slab received = device.make_slab(extent, Field::uniform(0));
  device.synchronize();
  std::vector<double> laps;
  for (int i = 0; i < options.iterations; ++i) {
    const Stopwatch lap;
    std::future<void> sending = std::async(std::launch::async, [&] {
      device.attach_thread();
      team->send((team->rank() + 1) % team->size(), extent.bytes(),
                 [&](std::size_t offset, std::span<std::byte> packet) {
                   device.copy(packet.data(), sent.values + offset / sizeof(float), packet.size());
                 });
    });
    device.stream_in(received.values, extent.bytes(), [&](std::size_t /*offset*/, std::span<std::byte> chunk) {
      team->receive((team->rank() + team->size() - 1) % team->size(), chunk);
    });
    sending.get();
    device.synchronize();
    laps.push_back(lap.seconds());
  }
  figures.add("ranks", team->size());
  figures.add("sent_and_received_gbps", 2 * static_cast<double>(extent.bytes()) / median(laps) / 1e9);
  const bool reports = ranks->rank() == 0;
  leave_world(std::move(ranks));
  return reports;
}

}  // namespace

void bench_command(const BenchOptions& options) {
  const std::vector<RankFacts> here{inspect_rank(0, options.device)};
  Seat seat = assign_seats(here, choose_device(options.device, here) == DeviceKind::gpu)[0];
  seat.threads = options.threads.value_or(seat.threads);
  const std::unique_ptr<Device> device = open_device(seat);
  const Extent extent{options.size, options.size + (options.stage == "sirt" ? options.angles : 0), options.slices};
  const std::size_t needed = (options.beam == "cone" ? 4 : 2) * extent.bytes();
  if (const std::size_t available = seat.gpu ? gpu::free_bytes(*seat.gpu) : seat.host_memory; needed > available) {
    throw ResourceError(fmt::format("this size needs about {}, but {} is available. Lower --slices",
                                    format_bytes(needed), format_bytes(available)));
  }
  Figures figures;
  figures.add("device", device->name());
  figures.add("size", options.size);
  figures.add("slices", options.slices);
  if (options.stage == "sirt") {
    time_sirt(*device, options, seat.gpu ? gpu::free_bytes(*seat.gpu) : 0, figures);
  } else if (options.stage == "exchange") {
    if (!time_exchange(*device, options, figures)) return;
  } else {
    (options.stage == "adaptive" ? time_adaptive : time_equalization)(*device, options, figures);
  }
  figures.print(options.json);
}

}  // namespace tomobatch
