#pragma once

#include <sched.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

namespace tomobatch {

/// Those that the calling thread may run on.
inline std::vector<int> allowed_cores() {
  std::array<cpu_set_t, 8> allowed{};
  if (sched_getaffinity(0, sizeof(allowed), allowed.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot examine this host");
  std::vector<int> cores;
  for (std::size_t core = 0; core < 8 * sizeof(allowed); ++core) {
    if (CPU_ISSET_S(core, sizeof(allowed), allowed.data())) cores.push_back(static_cast<int>(core));
  }
  return cores;
}

}  // namespace tomobatch
