#include "pipeline/batch.hpp"

#include <fmt/format.h>

#include <numeric>

#include "core/error.hpp"
#include "core/stop.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

constexpr std::size_t kMostWarnings = 20;

/// Equal for items whose plans differ in nothing but the affine.
std::string shape_key(const ItemPlan& plan) {
  return fmt::format("{} {} {}", fmt::join(plan.input.shape, " "), name_of(plan.input.array.type),
                     plan.solver() != nullptr ? plan.solver()->scan()->pixel_size : 0);
}

Shape shape_of(const ItemPlan& plan, const Job& job, const Machine& machine) {
  Shape shape{.volumes = plan.start.volumes(),
              .slices = plan.start.extent.slices,
              .least_slices = smallest_useful_slab(plan),
              .result_bytes = plan.result_bytes()};
  const auto cap = static_cast<Index>(job.resources.optional_number("slab_slices").value_or(1e9));
  shape.slab_slices = std::min(cap, slab_limit(plan, machine.model, machine.budget.bytes, false));
  shape.batch_slices = std::min(cap, slab_limit(plan, machine.model, machine.budget.bytes, true));
  shape.one_slice_bytes = footprint_of(plan, machine.model, 1, false).peak;
  const auto slice_bytes = [&](int stage) {
    return static_cast<double>(plan.layout_before(stage).extent.with_slices(1).bytes());
  };
  for (const Pass& pass : plan.passes) {
    double work = (slice_bytes(pass.first_stage) + (pass.stores ? slice_bytes(pass.end_stage) : 0)) /
                  machine.model.bytes_per_second;
    for (int stage = pass.first_stage; stage < pass.end_stage; ++stage)
      work += plan.stages[stage]->updates_per_slice() / machine.model.updates_per_second;
    shape.pass_work.push_back(work);
  }
  for (const int stage : plan.scratch_stages()) shape.scratch_bytes += plan.scratch_array({}, stage).end_offset();
  return shape;
}

}  // namespace

double Shape::work_of(const Share& share) const {
  const double each =
      share.pass == Share::kAllPasses ? std::reduce(pass_work.begin(), pass_work.end()) : pass_work.at(share.pass);
  return each * static_cast<double>(share.volumes.count * share.slices.count);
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
  Batch batch{.warnings = planner.job().warnings};
  std::map<std::string, std::size_t> shape_places;
  std::string mismatch;
  for (Item& item : list_items(planner.job())) {
    throw_if_stopped();
    Entry& entry = batch.entries.emplace_back(Entry{std::move(item)});
    try {
      const ItemPlan plan = planner.plan(entry.item);
      entry.fingerprint = plan.fingerprint;
      entry.inflated_bytes = plan.input.array.compressed ? plan.input.array.end_offset() : 0;
      const std::string key = shape_key(plan);
      if (!shape_places.contains(key)) {
        batch.shapes.push_back(shape_of(plan, planner.job(), machine));
        shape_places[key] = batch.shapes.size() - 1;
      }
      entry.shape = shape_places[key];
      for (const std::string& warning : plan.warnings) {
        if (batch.warnings.size() < kMostWarnings && std::ranges::count(batch.warnings, warning) == 0)
          batch.warnings.push_back(warning);
      }
    } catch (const ItemError& error) {
      entry.state = Entry::State::failed;
      entry.error = error.what();
      if (mismatch.empty() && dynamic_cast<const MismatchError*>(&error) != nullptr)
        mismatch = fmt::format("{} (item {})", entry.error, entry.item.name);
    }
  }
  if (!mismatch.empty() && batch.count(Entry::State::pending) == 0) throw JobError(mismatch);
  return batch;
}

void fail_what_cannot_fit(Batch& batch, const Machine& machine) {
  std::string last_error;
  for (Entry& entry : batch.entries) {
    if (entry.state != Entry::State::pending || batch.shape_of(entry).slab_slices > 0) continue;
    entry.state = Entry::State::failed;
    last_error = entry.error = fmt::format(
        "{}: one slice needs {} of {} memory, but {} allows {}. Allow more, or use a smaller grid", entry.item.path,
        format_bytes(batch.shape_of(entry).one_slice_bytes), machine.model.kind == DeviceKind::gpu ? "GPU" : "host",
        machine.budget.origin, format_bytes(machine.budget.bytes));
  }
  if (!last_error.empty() && batch.count(Entry::State::failed) == std::ssize(batch.entries))
    throw ResourceError(last_error);
}

void share_out(Batch& batch, int ranks) {
  const double fair_work = batch.pending_work() / ranks;
  for (Shape& shape : batch.shapes) {
    const double fair_slices = std::clamp(std::ceil(fair_work / shape.work_of({{0, 1}, {0, 1}}) - 1e-6), 1.0, 1e15);
    const Index fair = round_up(static_cast<Index>(fair_slices), shape.least_slices);
    shape.slab_slices = std::min(shape.slab_slices, fair);
    shape.batch_slices = std::min(shape.batch_slices, fair);
  }
}

}  // namespace tomobatch
