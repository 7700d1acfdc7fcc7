#pragma once

#include "algorithms/evidence.hpp"

// Tells zingers from noise, which grows with the level as that of counts does.

namespace tomobatch {

/// How far the pixels of one slice scatter about their neighbours' medians, at several levels.
std::vector<double> noise_evidence(Device& device, const ops::Neighbours& frames, Index slice);
std::size_t noise_evidence_bytes(Extent scan);

/// Five standard deviations of the noise, and at least 10% of the level.
ops::ZingerLimit limit_above_noise(const Evidence& evidence);

}  // namespace tomobatch
