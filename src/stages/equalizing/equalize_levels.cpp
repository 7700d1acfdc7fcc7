#include "backend/slabs.hpp"
#include "core/text.hpp"
#include "stages/equalizing/equalizer.hpp"

namespace tomobatch {
namespace {

constexpr int kReferenceBins = 1 << 16;
constexpr std::size_t kReferenceChunkBytes = 1 << 20;

/// One level for each bin: the cumulative share, or the reference's value at that share.
class Levels final : public Equalizer {
 public:
  explicit Levels(const PlanContext& context)
      : Equalizer(context, context.settings.text("method"), context.settings.integer("bins"), true) {
    add_map({bins()});
    const std::optional<fs::path> path = context.settings.file("reference");
    if (!path) return;
    reference_ = context.file_at("reference").array;
    reference_name_ = *path;
    // Items may have references, masks and percentiles of their own.
    key_ = reference_name_ + context.suffix + join(context.settings.texts("percentiles"), " ") +
           (context.settings.has("reference_mask") ? context.settings.text("reference_mask") : "");
    if (reference_->pixel != Pixel::scalar)
      context.mismatch("reference", path->string() + " has several values a voxel. Name a grey image");
    counts_nonzero_ = keeps_nonzero(context.settings, "reference_mask");
    reference_mask_ = context.side_file("reference_mask", context.file_at("reference").layout(Domain::volume, {}));
  }

 private:
  Index reference_slices() const {
    return std::max<Index>(1, kReferenceChunkBytes / reference_->extent().with_slices(1).bytes());
  }

  std::size_t method_bytes(Workload load) const override {
    const std::size_t own =
        (by_slice() || load.several ? load.input : 1) * bins() * (sizeof(std::uint64_t) + 2 * sizeof(float));
    if (!reference_) return own;
    return own + (reference_mask_ ? 6 : 3) * reference_->extent().with_slices(reference_slices()).bytes() +
           kReferenceBins * sizeof(std::uint64_t);
  }

  std::vector<Binning> binnings_of(Device& device, const Piece& piece) const {
    std::vector<Binning> binnings;
    for (const auto& [low, high] : ranges_of(device, piece)) binnings.push_back(Binning::over(low, high, bins()));
    return binnings;
  }

  Tally gather_for_method(Device& device, const Piece& piece, int /*round*/) const override {
    return {.counts = device.histogram(piece.data, mask_of(piece), binnings_of(device, piece))};
  }

  /// Each rank reads the reference once.
  const Tally& reference_in(RunContext& context) const {
    if (const auto known = context.references.find(key_); known != context.references.end()) return known->second;
    Device& device = context.device;
    const auto over_chunks = [&](const auto& gather) {
      Tally whole;
      const std::unique_ptr<ByteSource> source = reference_->open();  // an item's own may be gzip
      for (Index volume = 0; volume < reference_->volumes; ++volume) {
        for (const Range slices : cut({0, reference_->extent().slices}, reference_slices())) {
          const Slab mask = !reference_mask_ ? Slab()
                                             : read_slab(device, reference_mask_->array,
                                                         reference_mask_->array.volumes == 1 ? 0 : volume,
                                                         reference_mask_->slices_for(slices));
          const Slab chunk = std::move(RawSlab(device, *reference_, *source, volume, slices).decode(device).at(0));
          whole.merge(gather(chunk, counts_nonzero_ ? chunk.field() : mask.field_or(1)));
        }
      }
      source->verify();
      return whole;
    };
    Tally tally = over_chunks([&](const Slab& chunk, Field kept) {
      const Summary values = summarize_all(device, chunk, kept);
      return Tally{values.min, values.max};
    });
    if (const std::optional<PercentileSearch>& search = percentiles()) {
      const Interval<double> range = range_of(search->find([&](const PercentileSearch::Rounds& earlier) {
        const auto count = [&](const Slab& chunk, Field kept) {
          return Tally{.counts = search->count(device, chunk, kept, earlier)};
        };
        return over_chunks(count).counts;
      }));
      tally = {range.low, range.high};
    }
    const std::array binning{Binning::over(tally.low, tally.high, kReferenceBins)};
    tally.merge(over_chunks(
        [&](const Slab& chunk, Field kept) { return Tally{.counts = device.histogram(chunk, kept, binning)}; }));
    return context.references[key_] = std::move(tally);
  }

  std::vector<float> levels_for(RunContext& context, Piece& piece, std::span<const std::uint64_t> counts) const {
    if (!reference_) return equalizing_levels(counts);
    const Tally& reference = reference_in(context);
    if (reference.low > reference.high) piece.error = reference_name_ + ": it has no finite, unmasked voxel to match";
    if (reference.low == reference.high && percentiles())
      piece.note("equalize: both percentiles of the reference are one value. Widen them, or give a reference_mask",
                 Piece::kUncounted);
    if (!(reference.low < reference.high)) return std::vector(counts.size(), static_cast<float>(reference.low));
    return matching_levels(counts, Binning::over(reference.low, reference.high, kReferenceBins), reference.counts);
  }

  void map(RunContext& context, Piece& piece) const override {
    const std::vector<Binning> binnings = binnings_of(context.device, piece);
    const Counts counts =
        by_slice() ? context.device.histogram(piece.data, mask_of(piece), binnings) : method_tally(piece, 0).counts;
    std::vector<float> levels;
    for (std::size_t first = 0; first < counts.size(); first += bins())
      std::ranges::copy(levels_for(context, piece, std::span(counts).subspan(first, bins())),
                        std::back_inserter(levels));
    map_levels(context.device, piece.data, binnings, levels);
    store(piece, counts, binnings, levels);
  }

  std::optional<StoredArray> reference_;
  SideFile reference_mask_;
  bool counts_nonzero_ = false;  // of the reference
  std::string reference_name_;
  std::string key_;  // in the context
};

}  // namespace

std::unique_ptr<Stage> plan_levels(const PlanContext& context) { return std::make_unique<Levels>(context); }

}  // namespace tomobatch
