#include "partition/operator.hpp"

#include <algorithm>

namespace tomobatch {

void Operator::each_of(std::span<const Accessed> arguments, const std::function<void(std::span<const Staged>)>& work,
                       bool from_last) const {
  const std::span<Part> parts = arguments[0].values.array()->parts();
  std::vector<Action> actions;
  for (std::size_t place = 0; place < parts.size(); ++place) {
    for (const Range slices : conveyor_.portions(parts[place].region.extent, parts[place].region.slices(),
                                                 static_cast<int>(arguments.size()))) {
      Action& action = actions.emplace_back(Action{.work = std::ref(work)});
      for (const auto& [values, access] : arguments) action.uses.push_back(Use::of(values, place, slices, access));
    }
  }
  if (from_last) std::ranges::reverse(actions);
  conveyor_.run(actions);
}

bool Operator::exchange_slices(Beside side, const Array& array, const SlabView& received) const {
  const int from = team_.rank() + (side == Beside::before ? -1 : 1);
  const int to = 2 * team_.rank() - from;
  const auto exists = [&](int rank) { return rank >= 0 && rank < team_.size(); };
  const auto send = [&] {
    if (!exists(to)) return;
    const Part& part = side == Beside::before ? array.parts().back() : array.parts().front();
    const Index start = side == Beside::before ? part.start_of(part.region.slices().end() - 1) : 0;
    team_.send(to, received.extent.bytes(), [&](std::size_t offset, std::span<std::byte> packet) {
      part.read(start + static_cast<Index>(offset / sizeof(float)), packet);
    });
  };
  // Every other rank listens first, so that the messages go side by side.
  const bool sends_first = team_.rank() % 2 == 0;
  if (sends_first) send();
  if (exists(from)) {
    device_.stream_in(received.values, received.extent.bytes(),
                      [&](std::size_t /*offset*/, std::span<std::byte> chunk) { team_.receive(from, chunk); });
  }
  if (!sends_first) send();
  return exists(from);
}

void Operator::each_beside_of(Beside side, std::span<const Accessed> arguments,
                              const std::function<void(const float*, std::span<const Staged>)>& work) const {
  const Array& shown = *arguments.back().values.array();
  if (!shown) return each_of(arguments, [&](std::span<const Staged> staged) { work(nullptr, staged); });

  // The portions come in such an order that each leaves the slice that the next one needs.
  const Slab beside = device_.make_slab(shown.extent().with_slices(1));
  bool has_slice = exchange_slices(side, shown, beside);
  const auto visit = [&](std::span<const Staged> staged) {
    work(std::exchange(has_slice, true) ? beside.values : nullptr, staged);
    const Index last = side == Beside::before ? staged.back().extent.slices - 1 : 0;
    device_.apply(beside, ops::Assign{staged.back().slices({last, 1}).field()});
  };
  each_of(arguments, visit, side == Beside::after);
}

std::vector<Summary> Operator::summarize(const Array& array, Index systems) const {
  Totals totals(*this, systems);
  each([&](const SlabView& values) { totals.add(values); }, array);
  return totals.result();
}

void Totals::add(const SlabView& values) {
  // Only a single system is ever cut. Several are whole, and have a slice each.
  const std::vector<Summary> slices = operator_.device().summarize(values, Field::uniform(1));
  for (std::size_t slice = 0; slice < slices.size(); ++slice) sums_[sums_.size() == 1 ? 0 : slice].merge(slices[slice]);
}

std::vector<Summary> Totals::result() const {
  std::vector<Summary> all = sums_;
  for (Summary& system : all) system = operator_.team().reduce(system, std::mem_fn(&Summary::merge));
  return all;
}

}  // namespace tomobatch
