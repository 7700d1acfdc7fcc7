#include "algorithms/landmarks.hpp"
#include "stages/equalizing/equalizer.hpp"

namespace tomobatch {
namespace {

/// Each volume's rounds find its landmarks. Unless the standard is given, one more pools them over the batch.
class Landmarks final : public Stage {
 public:
  Landmarks(const PlanContext& context, std::vector<double> standard)
      : Stage(context.input),
        counted_(context, traits_),
        percentiles_({landmarks::kPercentiles.begin(), landmarks::kPercentiles.end()}, output()),
        standard_(std::move(standard)),
        group_("equalize" + context.suffix) {
    traits_.own_rounds = percentiles_.rounds();
    traits_.spans_batch = standard_.empty();
    traits_.rounds = traits_.own_rounds + (traits_.spans_batch ? 1 : 0);
    traits_.foresee = [percentiles = percentiles_](std::span<const Tally> earlier) -> std::optional<Tally> {
      if (std::ssize(earlier) < percentiles.rounds()) return VolumePercentiles::foresee(earlier);
      return Tally{.counts = landmarks::share_of_standard(percentiles.values(earlier))};
    };
    traits_.resolved["method"] = Value::scalar("landmarks");
    if (traits_.spans_batch) traits_.resolved["scope"] = Value::scalar("batch");
    traits_.may_overflow = context.settings.name();
    for (const char* name : {"/landmarks", "/standard"})
      traits_.tables.push_back({group_ + name, {std::ssize(landmarks::kPercentiles)}, ElementType::float64});
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload /*load*/) const override {
    return percentiles_.working_bytes();
  }
  Tally gather(Device& device, const Piece& piece) const override {
    return percentiles_.gather(device, piece, counted_.of(piece));
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const std::vector<double> own = percentiles_.values(piece->tallies);
      const std::vector<double> standard =
          standard_.empty() ? landmarks::standard_of(piece->tallies.back().counts) : standard_;
      if (piece->slices.first == 0) {
        piece->store(group_ + "/landmarks", 0, own.empty() ? std::vector<double>(standard.size(), NAN) : own);
        piece->store(group_ + "/standard", 0, standard);
      }
      if (own.empty()) {
        piece->note("equalize: a volume has no finite, unmasked voxel to count, and is left as it is",
                    Piece::kUncounted);
        continue;
      }
      if (own.front() == own.back()) {
        piece->note("equalize: all landmarks of a volume fall on one value, so it is now constant. Mask its background",
                    Piece::kUncounted);
      }
      context.device.apply(piece->data, landmarks::map_onto(own, standard));
    }
  }

 private:
  CountedVoxels counted_;
  VolumePercentiles percentiles_;
  std::vector<double> standard_;
  std::string group_;  // of its tables
};

}  // namespace

std::unique_ptr<Stage> plan_landmarks(const PlanContext& context, const std::vector<double>& standard) {
  if (!standard.empty() && standard.size() != landmarks::kPercentiles.size())
    context.mismatch("map", "its standard is damaged: it has another number of landmarks");
  return std::make_unique<Landmarks>(context, standard);
}

}  // namespace tomobatch
