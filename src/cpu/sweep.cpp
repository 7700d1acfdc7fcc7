#include "cpu/sweep.hpp"

#include <utility>

namespace tomobatch::cpu {

Turns::Turns(const Footprint& footprint) {
  std::array<int, kPlaces + 1> next_turns{};
  for (const int place : footprint.places) ++next_turns[place];
  count = kBlockQuads - next_turns[kNowhere];
  int turn = 0;
  for (int& next : next_turns) turn += std::exchange(next, turn);
  for (int quad = 0; quad < kBlockQuads; ++quad) first_cells[next_turns[footprint.places[quad]]++] = quad * kQuadCells;
}

}  // namespace tomobatch::cpu
