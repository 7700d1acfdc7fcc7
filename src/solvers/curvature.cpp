#include "solvers/curvature.hpp"

#include "solvers/sirt_weights.hpp"

namespace tomobatch {

// No eigenvalue exceeds the largest ratio of A' A v to v, for any positive v (Collatz and Wielandt). Each power
// iteration brings v nearer to the one for which they are equal.
Curvature curvature_of(Operator& system_matrix, double width, const Array& probe, const Array& image) {
  constexpr int kRounds = 3;
  constexpr float kLeastProbe = 0.05F;  // where few rays pass, rounding would decide the ratio
  Device& device = system_matrix.device();
  const Index systems = system_matrix.systems_in(probe);
  const auto largest_in = [&](const Array& volume) { return system_matrix.summarize(volume, systems)[0].max; };
  const auto projection = system_matrix.open(std::vector(systems, mask_magnitude(system_matrix.scan())));

  Curvature found{0, INFINITY};
  float largest = 1;
  for (int round = 0; round < kRounds && largest > 0; ++round) {
    const auto renew = [&](SlabView own, Field last) {
      device.apply(own, ops::Assign{last});
      device.apply(own, ops::Rescale{1 / largest, 0, round == 0 ? 1 : kLeastProbe});
    };
    system_matrix.each(renew, overwritten(probe), image);
    image.clear(device);
    projection->load_volume(probe, Field::uniform(1));
    // Over the width, residuals are of the size of voxels, as the projection's magnitudes expect.
    projection->forward_and_back(
        {.measured = Field::uniform(0), .weight = Field::uniform(static_cast<float>(-1 / width))}, {image});
    const auto divide = [&](SlabView own, Field made) {
      device.apply(own, ops::Invert{1, 0, Field::uniform(1)});
      device.apply(own, ops::Multiply{made});
    };
    system_matrix.each(divide, updated(probe), image);
    largest = largest_in(image);
    if (round == 0) found.largest_sum = largest * width;
    found.bound = std::min(found.bound, largest_in(probe) * width);
  }
  probe.clear(device);
  return found.bound > 0 ? found : Curvature{width * width, width * width};  // or no ray meets the grid
}

}  // namespace tomobatch
