#pragma once

#include "backend/device.hpp"

namespace tomobatch::cpu {

void convolve(Device& device, const Convolution& convolution);
void transform_lines(Device& device, const LineTransform& lines);

}  // namespace tomobatch::cpu
