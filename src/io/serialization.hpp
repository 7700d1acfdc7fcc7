#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <string>

namespace tomobatch {

template <class T>
std::string pack(const T& value) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(value);
  return stream.str();
}

template <class T>
T unpack(const std::string& bytes) {
  std::istringstream stream(bytes);
  T value;
  cereal::BinaryInputArchive{stream}(value);
  return value;
}

}  // namespace tomobatch
