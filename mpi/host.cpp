#include "mpi/host.hpp"

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <system_error>

#include "core/cores.hpp"
#include "core/text.hpp"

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

/// The number that a variable starts with, as in "72(x2),36". Zero if it is not set.
std::size_t count_in_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtoull(value, nullptr, 10) : 0;
}

/// Slurm counts MiB, and zero asks for all of a node's memory.
std::size_t mebibytes_in_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? 0 : parse_bytes(value + std::string(parse_number(value) ? "M" : "")).value_or(0);
}

/// Not every cluster has a cgroup enforce it, but one without may still end a job that takes more.
std::size_t slurm_grant() {
  std::size_t cpus = 0;
  for (const char* name : {"SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_PER_TASK"})
    cpus = cpus > 0 ? cpus : count_in_variable(name);
  for (const std::size_t bytes :
       {mebibytes_in_variable("SLURM_MEM_PER_NODE"),
        mebibytes_in_variable("SLURM_MEM_PER_CPU") * std::max<std::size_t>(1, cpus),
        mebibytes_in_variable("SLURM_MEM_PER_GPU") * count_in_variable("SLURM_GPUS_ON_NODE")}) {
    if (bytes > 0) return bytes;
  }
  return kUnlimited;
}

}  // namespace

std::string slurm_mpi_type() {
  std::string library(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  // One of the few calls that need no MPI_Init.
  if (MPI_Get_library_version(library.data(), &length) != MPI_SUCCESS) return "pmix";
  library = to_lower(library);
  if (library.find("cray") != std::string::npos) return "cray_shasta";
  return library.find("open mpi") != std::string::npos || library.find("--with-pmix") != std::string::npos ? "pmix"
                                                                                                           : "pmi2";
}

std::size_t memory_allowance(const fs::path& root) {
  std::size_t allowance = std::min(available_memory(root), slurm_grant());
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
  if (gethostname(name.data(), name.size() - 1) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot examine this host");
  }
  RankFacts facts{.host = name.data(),
                  .node = node,
                  .node_cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
                  .node_memory = memory_allowance()};
  facts.cores = allowed_cores();
  return facts;
}

}  // namespace tomobatch
