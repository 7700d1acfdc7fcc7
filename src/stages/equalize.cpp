#include "algorithms/equalization.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class Equalize final : public Stage {
 public:
  explicit Equalize(const StageContext& context)
      : Stage(context.input),
        bins_(context.settings.integer("bins")),
        by_slice_(context.settings.text("scope") == "slice") {
    add_side_file(context.side_file("mask", output()));
  }

  std::size_t working_bytes(const DeviceModel& /*model*/, Index slices, bool several) const override {
    return (by_slice_ || several ? slices : 1) *
           (sizeof(Binning) + bins_ * (sizeof(std::uint64_t) + 2 * sizeof(float)));
  }

  /// First the range, and then the histogram over it.
  int rounds() const override { return by_slice_ ? 0 : 2; }

  Tally gather(Device& device, const Piece& piece) const override {
    if (!piece.tallies.empty()) return {.counts = device.histogram(piece.data, mask_of(piece), binning_of(piece))};
    Summary all;
    for (const Summary& slice : device.summarize(piece.data, mask_of(piece))) all.merge(slice);
    return {all.min, all.max};
  }

  void run(Workshop& workshop, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      if (by_slice_) {
        equalize_slices(workshop.device, piece->data, mask_of(*piece), bins_);
      } else {
        equalize(workshop.device, piece->data, binning_of(*piece), piece->tallies[1].counts);
        const bool empty = piece->tallies[0].low > piece->tallies[0].high;
        piece->note("equalize: slices of a volume with no finite, unmasked voxel to count",
                    empty ? piece->data.extent.slices : 0);
      }
    }
  }

 private:
  static Field mask_of(const Piece& piece) { return piece.sides[0].field_or(1); }
  std::array<Binning, 1> binning_of(const Piece& piece) const {
    return {Binning::over(piece.tallies[0].low, piece.tallies[0].high, bins_)};
  }

  int bins_;
  bool by_slice_;
};

}  // namespace

StageType equalize_type() {
  return {.name = "equalize",
          .summary = "Histogram equalization to values from 0 to 1, as scikit-image's equalize_hist. NaN stays NaN.",
          .parameters = {{.key = "method",
                          .type = Type::choice,
                          .help = "The cumulative histogram, interpolated at bin centres",
                          .fallback = "global",
                          .choices = {"global"}},
                         {.key = "bins",
                          .type = Type::integer,
                          .help = "Bins between the least and the greatest finite value",
                          .fallback = "256",
                          .least = 2,
                          .most = 65536},
                         {.key = "scope",
                          .type = Type::choice,
                          .help = "What has a histogram of its own; a slice of projections is a detector row",
                          .fallback = "volume",
                          .choices = {"volume", "slice"}},
                         {.key = "mask",
                          .type = Type::file,
                          .help = "Only the voxels that it keeps are counted; all are mapped"}},
          .plan = plan_stage<Equalize>,
          .keeps_attenuation = false};
}

}  // namespace tomobatch
