#include <fmt/format.h>

#include "backend/slabs.hpp"
#include "io/fingerprint.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

class Noise final : public Stage {
 public:
  explicit Noise(const PlanContext& context)
      : Stage(context.input),
        photons_(context.settings.number("photons")),
        seed_(context.settings.text("seed") + context.suffix) {}

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    for (Piece* piece : pieces) {
      const std::uint64_t key =
          std::stoull(hash_of(fmt::format("{} {} {}", seed_, piece->volume, piece->item)), nullptr, 16);
      if (summarize_all(context.device, piece->data).min < std::log(photons_ / ops::AddNoise::kMostPhotons)) {
        piece->note("noise: line integrals far below zero overflow the count of photons, and are cut off",
                    Piece::kUncounted);
      }
      piece->note("noise: rays that expect less than one photon",
                  context.device.apply(piece->data,
                                       ops::AddNoise{photons_, key, piece->slices.first, piece->data.extent.cells()}));
    }
  }

 private:
  double photons_;
  std::string seed_;
};

}  // namespace

StageType noise_type() {
  return {
      .name = "noise",
      .summary =
          "Poisson noise on line integrals: p becomes -ln(max(N, 1) / photons), where N has the mean photons exp(-p).",
      .parameters = {{.key = "photons",
                      .type = Type::number,
                      .help = "For each ray without an object",
                      .required = true,
                      .least = kPositive,
                      .most = 1e15},
                     {.key = "seed",
                      .type = Type::integer,
                      .help = "With the item's name, it decides the draws",
                      .fallback = "0",
                      .least = 0,
                      .most = 1e15}},
      .plan = plan_stage<Noise>,
      .takes = Domain::projections};
}

}  // namespace tomobatch
