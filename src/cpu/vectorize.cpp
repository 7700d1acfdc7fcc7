#include "cpu/vectorize.hpp"

#include <algorithm>
#include <cstdlib>

namespace tomobatch::cpu {
namespace {

InstructionSet widest_supported() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return InstructionSet::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

InstructionSet choose() {
  const char* wanted = std::getenv("TOMOBATCH_ISA");
  for (const InstructionSet set : {InstructionSet::baseline, InstructionSet::avx2}) {
    if (wanted != nullptr && name_of(set) == wanted) return std::min(set, widest_supported());
  }
  return widest_supported();
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = choose();
  return chosen;
}

std::string_view name_of(InstructionSet set) {
  return set == InstructionSet::avx512 ? "avx512" : set == InstructionSet::avx2 ? "avx2" : "baseline";
}

}  // namespace tomobatch::cpu
