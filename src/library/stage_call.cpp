#include "library/stage_call.hpp"

#include <fmt/format.h>

#include <cstring>

#include "library/tensors.hpp"
#include "stages/registry.hpp"

namespace tomobatch {
namespace {

/// For a stage that reads a file by itself.
class HeldBytes final : public ByteSource {
 public:
  HeldBytes(fs::path name, std::shared_ptr<const std::vector<float>> values)
      : name_(std::move(name)), values_(std::move(values)) {}

  const fs::path& path() const override { return name_; }
  bool is_compressed() const override { return false; }
  void verify() override {}
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> to) override {
    const std::span<const std::byte> rest = std::as_bytes(std::span(*values_)).subspan(offset);
    const std::size_t count = std::min(rest.size(), to.size());
    std::memcpy(to.data(), rest.data(), count);
    return count;
  }

 private:
  fs::path name_;
  std::shared_ptr<const std::vector<float>> values_;
};

void add_once(std::vector<std::string>& warnings, const std::string& warning) {
  if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
}

}  // namespace

GivenOptions options_of(const StageType& type, const Options& options) {
  Mistakes mistakes;
  GivenOptions given(options, type.parameters, type.name, mistakes);
  if (options.contains("map")) mistakes.add(given.settings(), "map", "it names a job's result, so only a job takes it");
  if (type.check != nullptr) type.check(given.settings(), mistakes);
  mistakes.raise();
  return given;
}

StageCall::StageCall(Device& device, const StageType& type, const Options& options, const Layout& start,
                     const ScanSpec& geometry, ConstTensor input, Tensor output)
    : device_(device),
      start_(start.extent),
      volumes_(values_in(output.shape) == 0 ? 0 : values_in(input.shape) / start.extent.voxels()),
      input_(std::move(input)),
      output_(std::move(output)),
      options_(options_of(type, options)) {
  if (volumes_ == 0) return;
  describe_tensors();
  InputUse use;
  const auto plan = [&](const StageType& own) {
    stages_.push_back(own.plan(
        {options_.settings(), start, geometry, {}, files_, {}, "", warnings_, use, volumes_ == 1, !stages_.empty()}));
  };
  if (type.gives == Domain::volume && geometry.leans()) plan(roll_type(false));
  plan(type);
}

void StageCall::describe_tensors() {
  const Settings& settings = options_.settings();
  for (const Parameter& parameter : settings.table()) {
    const std::string& key = parameter.key;
    const ConstTensor* tensor = options_.tensor(key);
    if (tensor == nullptr) continue;
    const bool of_reference = key.starts_with("reference");
    const Sizes& data = of_reference             ? options_.tensor("reference")->shape
                        : key == "sinogram_mask" ? input_.shape
                                                 : output_.shape;
    if (tensor->values == nullptr || tensor->shape.size() < 2 || values_in(tensor->shape) <= 0 ||
        !ends_with(data, tensor->shape)) {
      throw JobError(fmt::format("{}: expected values with the last two or more axes of {}, but found {}",
                                 settings.place(key), to_text(data), to_text(tensor->shape)));
    }
    const Extent own = slab_of(*tensor).extent;
    const Index slices = own.slices == 1 ? 1 : values_in(data) / own.cells() / (of_reference ? 1 : volumes_);
    InputFile& file = files_[side_key(settings, key)];
    file.path = key;
    file.shape = {own.columns, own.lines, slices};
    file.array = {.path = key, .sizes = {own.columns, own.lines, slices}};
    if (!of_reference) continue;
    const auto values = std::make_shared<std::vector<float>>(own.with_slices(slices).voxels());
    for (const Range part : cut({0, slices}, own.slices))
      device_.copy(values->data() + part.first * own.cells(), tensor->values, own.bytes());
    file.array.open_values = [key, values] { return std::make_unique<HeldBytes>(key, values); };
  }
}

Slab StageCall::side_for(const Side& side, Index volume) const {
  const SlabView given = slab_of(*options_.tensor(side.array.path.string()));
  Slab slab = device_.make_slab(side.extent());
  // A tensor with fewer axes than the data repeats.
  for (const Range part : cut({0, slab.extent.slices}, given.extent.slices)) {
    const Range own{volume * slab.extent.slices % given.extent.slices, part.count};
    device_.apply(slab.slices(part), ops::Assign{given.slices(own).field()});
  }
  return slab;
}

Piece StageCall::piece_for(Index volume) const {
  return {.data = copy_of(device_, slab_of(input_).slices({volume * start_.slices, start_.slices}))};
}

void StageCall::enter(const Stage& stage, Index volume, Piece& piece) const {
  piece.slices = piece.own = {0, piece.data.extent.slices};
  piece.wanted = {0, stage.output().extent.slices};
  for (const SideFile& side : stage.traits().sides) piece.sides.push_back(side ? side_for(*side, volume) : Slab());
}

std::vector<std::vector<Tally>> StageCall::pooled_rounds(const Stage& stage) const {
  const StageTraits& traits = stage.traits();
  std::vector<std::vector<Tally>> rounds(volumes_);
  for (int round = 0; traits.spans_batch && round < traits.rounds; ++round) {
    Tally pooled;
    for (Index volume = 0; volume < volumes_; ++volume) {
      std::optional<Tally> own = traits.foresee ? traits.foresee(rounds[volume]) : std::nullopt;
      if (!own) {
        Piece piece = piece_for(volume);
        const std::array group{&piece};
        piece.group = group;
        piece.tallies = rounds[volume];
        enter(stage, volume, piece);
        own = stage.gather(device_, piece);
      }
      round < traits.own_rounds ? rounds[volume].push_back(*own) : pooled.merge(*own);
    }
    if (round < traits.own_rounds) continue;
    for (std::vector<Tally>& own : rounds) own.push_back(pooled);
  }
  return rounds;
}

void StageCall::leave(const Stage& stage, Piece& piece, Records& records) const {
  const StageTraits& traits = stage.traits();
  if (!piece.error.empty()) throw ItemError(piece.error);
  if (traits.scan != nullptr && summarize_all(device_, piece.data).count < piece.data.extent.voxels())
    throw ItemError(overflow_message(traits.may_overflow));
  for (const auto& note : piece.notes) add_once(records.warnings, worded(note));
  for (const auto& [object, name, values] : stage.attributes(piece.yield))
    (name == "weight" ? records.weights : name == "center" ? records.centers : records.rolls).push_back(values.at(0));
  for (const auto& [table, first, values] : piece.tables) {
    if (table != "residual") continue;
    for (const Range own : cut({0, std::ssize(values)}, traits.tables[0].sizes.back()))
      records.residuals.emplace_back(values.begin() + own.first, values.begin() + own.end());
  }
  piece = {.group = piece.group, .data = std::move(piece.data)};
}

Records StageCall::run(RunContext& context, const ProgressCallback& progress) const {
  Records records{.warnings = warnings_};
  if (volumes_ == 0) return records;
  const std::vector<std::vector<Tally>> pooled = pooled_rounds(*stages_.front());
  for (Index volume = 0; volume < volumes_; ++volume) {
    double reported = 0;
    context.report_progress = [&](double share) {
      if (progress && share > std::exchange(reported, share))
        progress((static_cast<double>(volume) + share) / static_cast<double>(volumes_));
    };
    Piece piece = piece_for(volume);
    const std::array group{&piece};
    piece.group = group;
    piece.tallies = pooled[volume];
    for (const std::unique_ptr<Stage>& stage : stages_) {
      device_.stop().check();
      enter(*stage, volume, piece);
      while (std::ssize(piece.tallies) < stage->traits().rounds) piece.tallies.push_back(stage->gather(device_, piece));
      stage->run(context, group);
      leave(*stage, piece, records);
    }
    const Index slices = piece.data.extent.slices;
    device_.apply(slab_of(output_).slices({volume * slices, slices}), ops::Assign{piece.data.field()});
    context.report_progress(1);
  }
  return records;
}

}  // namespace tomobatch
