#include "plan/batch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/interrupt.hpp"
#include "io/fingerprint.hpp"
#include "plan/input_guard.hpp"
#include "plan/plain_copy.hpp"
#include "plan/pools.hpp"
#include "plan/recipe.hpp"
#include "plan/teams.hpp"
#include "plan/warning_counts.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kGpuReaderBytes = 4 << 20;  // beside a GPU, this little counts as the program's own

/// Equal for items whose stages have the same settings and files.
std::string settings_key(const Item& item, const ItemPlan& plan) {
  std::string key = fmt::format("{} {}", item.combination, plan.variant->recipe);
  for (std::size_t column = 0; column < item.columns.size(); ++column) {
    if (plan.variant->job.study->table->columns[column].is_setting) key += "\n" + item.columns[column].second;
  }
  return hash_of(key);
}

/// Equal for items whose plans differ in nothing but the affine.
std::string shape_key(const Item& item, const ItemPlan& plan) {
  const Job& job = plan.variant->job;
  const InputFile& input = plan.input;
  std::string key = fmt::format("{} {} {} {} {}", fmt::join(input.shape, " "), name_of(input.array.type),
                                name_of(input.array.pixel), input.array.axes.line, input.micrometres);
  key += fmt::format(" {} {} {}", std::bit_ceil(reader_bytes(plan)), plan.reading, settings_key(item, plan));
  for (const std::optional<StoredArray>& frames : {input.flats, input.darks})
    key += frames ? fmt::format(" {}", frames->end_offset() - frames->offset) : " none";
  if (!job.uses_geometry()) return key;
  return fmt::format("{} {} {}", key, fmt::join(input.spacing, " "), hash_of(std::as_bytes(std::span(input.degrees))));
}

/// Estimated seconds for all slices of one group.
double work_of(const ItemPlan& plan, const Pass& pass, const DeviceModel& model) {
  const auto computing = [&](int stage) {
    return model.seconds_for(plan.stages[stage]->traits().work_per_slice) *
           static_cast<double>(plan.stages[stage]->output().extent.slices);
  };
  const auto bytes = [&](int stage) { return static_cast<double>(plan.layout_before(stage).extent.bytes()); };
  double work = (bytes(pass.first_stage) + (pass.stores ? bytes(pass.end_stage) : 0)) / model.bytes_per_second;
  for (int stage = pass.first_stage; stage < pass.end_stage; ++stage) work += computing(stage);
  if (pass.is_sampled) {
    work *= static_cast<double>(plan.slices_of(pass) * plan.ranges_for(pass, {0, 1})[pass.first_stage].count) /
            static_cast<double>(plan.layout_before(pass.first_stage).extent.slices);
  }
  return work * static_cast<double>(plan.group_pieces());
}

/// Also raises `least_bytes` to the least device memory that the pass runs in.
PassShape pass_shape_of(const ItemPlan& plan, const Pass& pass, const Machine& machine, Index cap,
                        std::size_t& least_bytes) {
  const StageTraits& traits = plan.overlapping_traits(pass);
  const Index slices = plan.slices_of(pass);
  const Index limit = slab_limit(plan, pass, machine.model, machine.budget.bytes);
  PassShape own{slices,
                std::min(cap, limit),
                smallest_useful_slab(plan, pass),
                work_of(plan, pass, machine.model) / static_cast<double>(slices),
                plan.spans_batch(pass),
                traits.flow == Stage::Flow::whole};
  if (own.is_indivisible) own.slab_slices = limit, own.least_slices = slices;
  std::size_t bytes = footprint_of(plan, machine.model, pass, own.is_indivisible ? slices : 1, 1).peak;

  if (traits.splittable != nullptr && plan.group_pieces() == 1) {
    const SplitLimits limits = split_limits(plan, pass, machine.model, machine.budget, cap);
    const bool is_free = traits.splittable->splits_freely();
    const bool suffices = own.is_indivisible ? limit > 0 && (cap >= slices || !is_free)
                                             : limit >= std::min({cap, slices, own.least_slices});
    for (const int ranks : team_sizes(machine.ranks)) {
      if (suffices && (ranks == 1 || !is_free)) continue;
      if (const std::optional<Split> split = traits.splittable->plan_split(machine.model, limits, ranks))
        own.splits.push_back(*split);
    }
    own.fits_unsplit = suffices || own.splits.empty();
    if (!own.fits_unsplit) own.slab_slices = own.is_indivisible ? slices : own.splits[0].slab_slices;
    bytes = std::min(bytes, traits.splittable->least_split_bytes(split_limits(plan, pass, machine.model, {}, 1)));
  }
  least_bytes = std::max(least_bytes, bytes);
  return own;
}

Shape shape_of(const ItemPlan& plan, const Job& job, const Machine& machine) {
  const Index cap = most_slab_slices(job);
  Shape shape{.groups = plan.groups(),
              .widest_slab = widest_slab(plan),
              .least_slices = smallest_useful_slab(plan, plan.all_passes()),
              .result_bytes = plan.result_bytes(),
              .export_bytes = plan.export_bytes(),
              .job_recipe = plan.variant->recipe};
  shape.whole_groups = std::min(cap / shape.widest_slab, whole_limit(plan, machine.model, machine.budget.bytes));
  for (const Pass& pass : plan.passes) {
    const PassShape& own = shape.passes.emplace_back(pass_shape_of(plan, pass, machine, cap, shape.one_slice_bytes));
    if (own.is_indivisible) shape.least_slices = shape.widest_slab;
    if (own.spans_batch) shape.whole_groups = 0;
    if (!pass.gathers) continue;
    const StageTraits& traits = plan.stages[pass.end_stage]->traits();
    if (pass.round == traits.long_round) shape.passes.back().counts_for = traits.counts_for;
    if (pass.round == 0 || !traits.foresee) continue;
    shape.passes.back().foresee = [foresee = traits.foresee, round = pass.round](std::span<const Tally> earlier) {
      return foresee(earlier.last(round));
    };
  }
  shape.reader_bytes = reader_bytes(plan);
  for (const ItemPlan::WorkFile& file : plan.work_files()) shape.scratch_bytes += file.bytes;
  for (const auto& [stage, files] : plan.exports) shape.scratch_bytes += files.scratch_bytes();
  return shape;
}

}  // namespace

double Shape::work_of(const Share& share) const {
  if (share.pass != Share::kAllPasses) return passes.at(share.pass).work * static_cast<double>(share.slices.count);
  double each = 0;
  for (const PassShape& pass : passes) each += pass.work * static_cast<double>(pass.slices);
  return each * static_cast<double>(share.groups.count);
}

Index most_slab_slices(const Job& job) {
  return static_cast<Index>(job.resources.optional_number("slab_slices").value_or(1e9));
}

std::string Batch::recipe_of(const Entry& entry) const {
  return whole_recipe(shape_of(entry).job_recipe, entry.fingerprint, pool_of(entry).fingerprint);
}

Index Batch::count_begun() const {
  return std::ranges::count_if(entries, [](const Entry& entry) { return entry.resumes || entry.has_checkpoint; });
}

double Batch::pending_work() const {
  double work = 0;
  for (const Entry& entry : entries)
    work += entry.state == Entry::State::pending ? shape_of(entry).work() - entry.work_done : 0;
  return work;
}

std::vector<IndexRow> Batch::index_rows() const {
  std::vector<IndexRow> rows;
  rows.reserve(entries.size());
  for (const Entry& entry : entries) {
    const char* status = entry.state == Entry::State::done     ? "done"
                         : entry.state == Entry::State::failed ? "failed"
                                                               : "unfinished";
    rows.push_back({entry.item.name, status, entry.seconds, entry.error});
  }
  return rows;
}

Batch plan_batch(const Planner& planner, const Machine& machine) {
  const Study& study = *planner.job().study;
  Batch batch{.warnings = study.table ? study.table->warnings : std::vector<std::string>()};
  std::set<std::string> job_warnings;
  Mistakes mistakes;
  std::map<std::string, std::size_t> shape_places;
  std::string mismatch;
  WarningCounts warnings;
  PoolFinder pools;
  std::vector<Item> items = list_items(planner.job());
  InputGuard guard(planner, items);
  for (Item& item : items) {
    throw_if_stopped();
    Entry& entry = batch.entries.emplace_back(Entry{std::move(item)});
    try {
      guard.add_input(entry.item);
      const ItemPlan plan = planner.plan(entry.item);
      guard.add_outputs(entry.item, plan);
      entry.fingerprint = plan.fingerprint;
      entry.inflated_bytes = plain_copy_bytes(plan);
      const std::string key = shape_key(entry.item, plan);
      pools.add(entry.item, plan);
      job_warnings.insert(plan.variant->job.warnings.begin(), plan.variant->job.warnings.end());
      if (!shape_places.contains(key)) {
        batch.shapes.push_back(shape_of(plan, planner.job(), machine));
        shape_places[key] = batch.shapes.size() - 1;
      }
      entry.shape = shape_places[key];
      for (const std::string& warning : plan.warnings) warnings.add(entry.item, warning);
    } catch (const ItemError& error) {
      entry.state = Entry::State::failed;
      entry.error = error.what();
      if (mismatch.empty() && dynamic_cast<const MismatchError*>(&error) != nullptr)
        mismatch = fmt::format("{} (item {})", entry.error, entry.item.name);
    } catch (const JobError& error) {
      // Each row of a table and each swept value may have a mistake of its own.
      if (!study.table && study.sweep.empty()) throw;
      mistakes.add_of_item(error.what());
    }
  }
  mistakes.raise();
  std::ranges::copy(job_warnings, std::back_inserter(batch.warnings));
  guard.check_exports();
  std::ranges::copy(warnings.lines(false), std::back_inserter(batch.warnings));
  if (!mismatch.empty() && batch.count(Entry::State::pending) == 0) throw JobError(mismatch);
  batch.reads_results_table = guard.reads_results_table();
  pools.finish(batch);
  return batch;
}

void fail_what_cannot_fit(Batch& batch, const Machine& machine) {
  std::string last_error;
  for (Entry& entry : batch.entries) {
    if (entry.state != Entry::State::pending) continue;
    const Shape& shape = batch.shape_of(entry);
    const bool on_gpu = machine.model.kind == DeviceKind::gpu;
    const std::size_t host_bytes = on_gpu ? machine.budget.host_bytes + kGpuReaderBytes : machine.budget.bytes;
    if (shape.fits() && shape.reader_bytes <= host_bytes) continue;
    entry.state = Entry::State::failed;
    if (shape.reader_bytes > host_bytes || (!on_gpu && 2 * shape.reader_bytes > shape.one_slice_bytes)) {
      last_error = entry.error = fmt::format(
          "{}: decoding it needs {} of host memory, but {} allows {}. Allow more, or store it in smaller chunks or "
          "strips",
          entry.item.path, format_bytes(on_gpu ? shape.reader_bytes : shape.one_slice_bytes),
          on_gpu ? "resources.host_memory" : machine.budget.origin, format_bytes(host_bytes));
      continue;
    }
    last_error = entry.error =
        fmt::format("{}: one slice needs {} of {} memory, but {} allows {}. Allow more, or use a smaller grid",
                    entry.item.path, format_bytes(shape.one_slice_bytes), on_gpu ? "GPU" : "host",
                    machine.budget.origin, format_bytes(machine.budget.bytes));
  }
  if (!last_error.empty() && batch.count(Entry::State::failed) == std::ssize(batch.entries))
    throw ResourceError(last_error);
}

void share_out(Batch& batch, const Machine& machine) {
  choose_splits(batch, machine);
  const double fair_work = batch.pending_work() / machine.ranks;
  for (Shape& shape : batch.shapes) {
    const double fair_groups = fair_work / shape.work_of(shape.whole({0, 1}));
    const auto fair = [&](Index slices, Index least) {
      return round_up(
          static_cast<Index>(std::clamp(std::ceil(fair_groups * static_cast<double>(slices) - 1e-6), 1.0, 1e15)),
          least);
    };
    const bool can_be_cut = std::ranges::count(shape.passes, 0, &PassShape::slab_slices) == 0;
    shape.whole_groups =
        std::min(shape.whole_groups,
                 std::max<Index>(can_be_cut ? 0 : 1, fair(shape.widest_slab, shape.least_slices) / shape.widest_slab));
    for (PassShape& pass : shape.passes)
      pass.slab_slices = std::min(pass.slab_slices, fair(pass.slices, pass.least_slices));
  }
}

}  // namespace tomobatch
