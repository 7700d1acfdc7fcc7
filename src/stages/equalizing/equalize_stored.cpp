#include "stages/equalizing/equalizer.hpp"

namespace tomobatch {
namespace {

/// Applies the levels of an earlier result, and counts nothing.
class StoredLevels final : public Stage {
 public:
  StoredLevels(const PlanContext& context, const StoredMap& map)
      : Stage(context.input),
        edges_(map.edges),
        levels_(map.levels.begin(), map.levels.end()),
        is_classic_(map.method == "classic"),
        group_("equalize" + context.suffix) {
    traits_.resolved["method"] = Value::scalar(map.method);
    traits_.tables.push_back({group_ + "/edges", {std::ssize(edges_)}, ElementType::float64});
    traits_.tables.push_back({group_ + "/map", {std::ssize(levels_)}});
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Workload /*load*/) const override {
    return sizeof(Binning) + (levels_.size() + 2) * sizeof(float);
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    constexpr Index kAlpha = 3;
    Device& device = context.device;
    const Binning binning = Binning::over(edges_.front(), edges_.back(), static_cast<int>(levels_.size()));
    for (Piece* piece : pieces) {
      if (piece->slices.first == 0) {
        piece->store(group_ + "/edges", 0, edges_);
        piece->store(group_ + "/map", 0, levels_);
      }
      if (!is_classic_) {
        map_levels(device, piece->data, std::array{binning}, levels_);
      } else if (piece->channel != kAlpha) {
        const Buffer<float> table = device.upload<float>(levels_);
        device.apply(piece->data, ops::LookUpByte{table.get(), {binning.edge(0.5), binning.per_width}});
      }
    }
  }

 private:
  std::vector<double> edges_;
  std::vector<float> levels_;
  bool is_classic_;
  std::string group_;  // of its tables
};

}  // namespace

std::unique_ptr<Stage> plan_stored_levels(const PlanContext& context, const StoredMap& map) {
  if (map.method == "classic") {
    constexpr std::size_t kBytes = 256;
    if (map.levels.size() != kBytes) context.mismatch("map", "its classic table is damaged: it has not 256 levels");
    // The table of grey data ends at 1.
    if (const bool of_colours = map.levels.back() > 1; of_colours != is_colour(context.input.pixel))
      context.mismatch("map", of_colours ? "it was learnt on RGB, and the data is grey" : "it was learnt on grey data");
  }
  return std::make_unique<StoredLevels>(context, map);
}

}  // namespace tomobatch
