#pragma once

#include <tomobatch/tomobatch.hpp>

#include "core/parameters.hpp"

namespace tomobatch {

/// A caller's options, checked as a job's would be. A key with a dot lies in a map, as for --set.
class GivenOptions {
 public:
  /// The options must outlive it.
  GivenOptions(const Options& options, const ParameterTable& table, const std::string& name, Mistakes& mistakes);

  /// In these, a key that was given an array names a file.
  const Settings& settings() const { return settings_; }
  /// Nothing unless the key was given a tensor.
  const ConstTensor* tensor(std::string_view key) const;

 private:
  const Options& options_;
  Settings settings_;
};

/// As Parameter::expectation, with arrays for files.
std::string expectation_with_arrays(const Parameter& parameter);

}  // namespace tomobatch
