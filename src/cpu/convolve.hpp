#pragma once

#include "backend/device.hpp"

namespace tomobatch::cpu {

void convolve(Device& device, const Convolution& convolution);

}  // namespace tomobatch::cpu
