#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "job/job.hpp"

namespace tomobatch {

struct JobOptions {
  JobSource source;
  bool overwrite = false;

  /// The arguments that pass these options on to `tomobatch run`, from any folder.
  std::vector<std::string> run_command() const;
};

ExitStatus run_command(const JobOptions& options);
ExitStatus check_command(const JobOptions& options, int ranks);

struct SubmitOptions {
  std::optional<int> nodes;
  std::optional<int> gpus_per_node;
  std::optional<std::string> time;
  bool print = false;
};
ExitStatus submit_command(const JobOptions& options, const SubmitOptions& submit);
ExitStatus launch_command(const JobOptions& options, std::optional<int> ranks, bool print);

/// With `at`, it prints one voxel.
void info_command(const fs::path& path, const std::vector<Index>& at);
struct ExportOptions {
  std::string dataset = "data";
  std::string dtype = "float32";
  std::string range = "auto";
};
void export_command(const fs::path& from, const fs::path& to, const ExportOptions& options);
void stages_command(const std::string& name, bool markdown);
/// JSON Schema of a job.
void print_schema();
void phantom_command(const fs::path& path, const std::vector<Index>& size, Index angles);

struct BenchOptions {
  std::string stage = "sirt";
  std::string beam = "parallel";
  std::string device = "auto";
  std::string precision = "mixed";
  int size = 512;
  int angles = 450;
  int slices = 64;
  std::optional<double> center;
  int iterations = 5;
  int subsets = 1;
  bool momentum = false;
  bool masked = false;
  std::optional<int> threads;
  bool json = false;
};
void bench_command(const BenchOptions& options);

/// Prints the exception being handled, and gives the status that it calls for.
ExitStatus report_exception();

}  // namespace tomobatch
