// tomobatch's projectors and solvers, for arrays in the caller's memory. The manual's page is docs/library.md.
// A bad shape, key or value throws std::invalid_argument, and any other failure std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#define TOMOBATCH_EXPORT __attribute__((visibility("default")))

namespace tomobatch {

/// Slowest axis first.
using Sizes = std::vector<std::int64_t>;

/// Contiguous values in the memory of the device that works on them.
struct ConstTensor {
  const float* values = nullptr;
  Sizes shape;
};

struct Tensor {
  float* values = nullptr;
  Sizes shape;

  operator ConstTensor() const { return {values, shape}; }  // NOLINT(google-explicit-constructor)
};

/// The keys of a job's section or stage, with tensors for files.
using Option = std::variant<bool, std::int64_t, double, std::string, std::vector<double>, ConstTensor>;
using Options = std::map<std::string, Option>;

struct Resources {
  int gpu = -1;            // its CUDA index, or -1 for the CPU; each call makes it the thread's current device
  void* stream = nullptr;  // a cudaStream_t, on which all of a GPU's work is queued
  int threads = 0;         // 0 takes all that the process may use
};

/// What a job's result would hold beside the image.
struct Records {
  std::vector<std::string> warnings;
  std::vector<std::vector<double>> residuals;  // for each slice, or each volume that is solved as one
  // For each volume:
  std::vector<double> centers;
  std::vector<double> rolls;
  std::vector<double> weights;  // of tv
};

/// Is told the share of a solve that is done. What it throws ends the solve, and reaches the solver's caller.
using ProgressCallback = std::function<void(double share)>;

/// A scan's system matrix. Tensors end in the axes of `volume_shape` or `scan_shape`, and any axes before those are a
/// batch. It takes one call at a time, and keeps its working memory until it is destroyed.
class TOMOBATCH_EXPORT RayTransform {
 public:
  /// Takes the keys of `geometry`, and `precision`. `vectors` is a list of 12 numbers for each view.
  explicit RayTransform(const Options& geometry, const Resources& resources = {});
  RayTransform(RayTransform&& other) noexcept;
  RayTransform& operator=(RayTransform&& other) noexcept;
  ~RayTransform();

  /// What is implausible about the geometry.
  std::vector<std::string> warnings() const;
  /// (y, x), or (z, y, x) for a cone.
  Sizes volume_shape() const;
  /// (angle, column), or (row, angle, column) for a cone.
  Sizes scan_shape() const;

  void forward(const ConstTensor& volume, const Tensor& scan);
  void transposed(const ConstTensor& scan, const Tensor& volume);
  /// `solver` is "fbp", "sirt", "cgls" or "tv".
  Records reconstruct(std::string_view solver, const ConstTensor& scan, const Tensor& volume,
                      const Options& options = {}, const ProgressCallback& progress = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The last three axes are one volume.
TOMOBATCH_EXPORT Records equalize(const ConstTensor& image, const Tensor& result, const Options& options = {},
                                  const Resources& resources = {});

}  // namespace tomobatch

#undef TOMOBATCH_EXPORT
