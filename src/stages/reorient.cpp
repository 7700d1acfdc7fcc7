#include <fmt/format.h>
#include <fmt/ranges.h>

#include "algorithms/regridding.hpp"
#include "core/text.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

constexpr std::string_view kAxisLetters = "LRPAIS";

std::string codes_of(const Settings& settings) {
  std::string codes(trim(settings.text("to")));
  if (codes.ends_with('+')) codes.pop_back();  // as nibabel's manual writes them
  for (char& code : codes) code = static_cast<char>(std::toupper(static_cast<unsigned char>(code)));
  return codes;
}

class Reorient final : public Stage {
 public:
  Reorient(const Layout& input, const Turn& turn) : Stage(turned(input, turn)), turn_(turn), source_(input.extent) {
    traits_.turn = turn;
    traits_.may_repeat = true;
    if (turn.reversed[2] && !turn.moves_slices()) traits_.flow = Flow::disjoint;
  }

  Range needs(Range wanted) const override {
    if (turn_.moves_slices()) return {0, source_.slices};
    return {turn_.reversed[2] ? source_.slices - wanted.end() : wanted.first, wanted.count};
  }
  std::size_t working_bytes(const DeviceModel& /*model*/, Workload load) const override {
    return output().extent.with_slices(load.output).bytes();
  }

  void run(RunContext& context, std::span<Piece* const> pieces) const override {
    if (turn_ == Turn{}) return;
    for (Piece* piece : pieces) {
      const Range wanted = turn_.moves_slices() ? piece->wanted : Range{0, piece->wanted.count};
      piece->data = turn_slab(context.device, piece->data, turn_, wanted);
    }
  }

 private:
  Turn turn_;
  Extent source_;
};

std::unique_ptr<Stage> plan_reorient(const PlanContext& context) {
  const std::optional<Turn> turn = turn_towards(context.input.affine, codes_of(context.settings));
  if (!turn) context.mismatch("to", "the affine does not give three directions in space. Repair the header");
  if (context.input.last_change == nullptr && !(context.input.space && context.input.space->is_stated())) {
    context.warnings.push_back(context.settings.place("to") +
                               ": the data states no orientation, so left and right may be swapped");
  }
  context.use.notes.push_back(fmt::format("reoriented from axes {}, mirrored {:d}",
                                          fmt::join(turn->axes.to_slab(std::array{0, 1, 2}), ""),
                                          fmt::join(turn->reversed, "")));
  return std::make_unique<Reorient>(context.input, *turn);
}

void check_reorient(const Settings& settings, Mistakes& mistakes) {
  if (!settings.has("to")) return;
  std::multiset<std::size_t> axes;
  for (const char code : codes_of(settings)) axes.insert(kAxisLetters.find(code) / 2);
  if (axes != std::multiset<std::size_t>{0, 1, 2})
    mistakes.add(settings, "to", "expected three letters in any order, such as RAS: L or R, P or A, and I or S");
}

}  // namespace

StageType reorient_type() {
  return {
      .name = "reorient",
      .summary =
          "Flips and permutes the axes, as nibabel does, and interpolates nothing. The affine and side files follow.",
      .parameters = {{.key = "to",
                      .type = Type::text,
                      .help = "Where i, j and k are to point, as nearly as they can: L or R, P or A, I or S",
                      .fallback = "RAS"}},
      .plan = plan_reorient,
      .check = check_reorient,
      .takes = Domain::volume,
      .takes_channels = true};
}

}  // namespace tomobatch
