#include "mpi/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <limits>
#include <system_error>

namespace tomobatch {
namespace {

namespace fs = std::filesystem;
constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

std::size_t available_memory(const fs::path& root) {
  std::ifstream file(root / "proc/meminfo");
  for (std::string word; file >> word;) {
    if (std::size_t kilobytes = 0; word == "MemAvailable:" && file >> kilobytes) return kilobytes * 1024;
  }
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

std::size_t tightest_limit(const fs::path& mount, fs::path group, const char* name) {
  std::size_t tightest = kUnlimited;
  for (group = group.relative_path();; group = group.parent_path()) {
    // A file that is absent, or says "max", sets no limit.
    if (std::size_t limit = 0; std::ifstream(mount / group / name) >> limit) tightest = std::min(tightest, limit);
    if (group.empty()) return tightest;
  }
}

}  // namespace

std::size_t memory_allowance(const fs::path& root) {
  std::size_t allowance = available_memory(root);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (controllers.empty()) {
      allowance = std::min(allowance, tightest_limit(root / "sys/fs/cgroup", group, "memory.max"));
    } else if (controllers.find("memory") != std::string::npos) {
      allowance = std::min(allowance, tightest_limit(root / "sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return allowance;
}

RankFacts inspect_host(int node) {
  std::array<char, 256> name{};
  std::array<cpu_set_t, 8> allowed{};
  if (gethostname(name.data(), name.size() - 1) != 0 || sched_getaffinity(0, sizeof(allowed), allowed.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot examine this host");
  }
  RankFacts facts{.host = name.data(),
                  .node = node,
                  .node_cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
                  .node_memory = memory_allowance()};
  for (std::size_t core = 0; core < 8 * sizeof(allowed); ++core) {
    if (CPU_ISSET_S(core, sizeof(allowed), allowed.data())) facts.cores.push_back(static_cast<int>(core));
  }
  return facts;
}

}  // namespace tomobatch
