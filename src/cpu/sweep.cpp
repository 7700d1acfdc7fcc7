#include "cpu/sweep.hpp"

#include <numeric>

namespace tomobatch::cpu {

Turns::Turns(const Footprint& footprint) {
  std::array<int, kPlaces + 1> next_turns{};
  for (const int place : footprint.places) ++next_turns[place];
  count = kBlockQuads - next_turns[kNowhere];
  std::exclusive_scan(next_turns.begin(), next_turns.end(), next_turns.begin(), 0);
  for (int quad = 0; quad < kBlockQuads; ++quad) first_cells[next_turns[footprint.places[quad]]++] = quad * kQuadCells;
}

}  // namespace tomobatch::cpu
