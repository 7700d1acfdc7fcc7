#include "resume/records.hpp"

namespace tomobatch {

void Findings::merge(const Findings& other) {
  for (const auto& [image, slices] : other.summaries) summaries[image].insert(slices.begin(), slices.end());
  for (const auto& [stage, yield] : other.yields) yields[stage].merge(yield);
  for (const auto& [warning, count] : other.notes) notes[warning] += count;
  seconds += other.seconds;
}

void Findings::add_evidence(int stage, Evidence evidence) {
  if (!evidence.empty()) yields[-1 - stage].parts.merge(evidence);
}

void Findings::note_flaws(const ItemPlan& plan) {
  for (auto found = yields.begin(); found != yields.end() && found->first < 0; found = yields.erase(found)) {
    const int stage = -1 - found->first;
    for (const std::string& flaw : plan.stages[stage]->flaws(found->second.parts, yields[stage]))
      notes[flaw] = Piece::kUncounted;
  }
}

}  // namespace tomobatch
