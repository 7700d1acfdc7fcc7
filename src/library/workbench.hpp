#pragma once

#include <atomic>

#include "library/projections.hpp"
#include "stages/common/run_context.hpp"
#include "stages/common/stage.hpp"

namespace tomobatch {

/// A solver, or equalize. Throws JobError.
const StageType& tensor_stage(std::string_view name);

/// An open device, with what is kept on it from call to call. It takes one call at a time.
class Workbench {
 public:
  /// Without a scan, it can only equalize.
  Workbench(const Resources& resources, std::optional<GivenScan> scan);

  const GivenScan& scan() const { return *scan_; }
  /// From any thread. The running call and all later ones throw Stopped.
  void stop() { is_stopped_ = true; }

  void forward(const ConstTensor& volume, const Tensor& scan);
  void transposed(const ConstTensor& scan, const Tensor& volume);
  /// The gradient of `fbp` with these options.
  void fbp_transposed(const ConstTensor& volume, const Tensor& scan, const Options& options);
  Records reconstruct(std::string_view solver, const ConstTensor& scan, const Tensor& volume, Options options,
                      const ProgressCallback& progress);
  Records equalize(const ConstTensor& image, const Tensor& result, const Options& options,
                   const ProgressCallback& progress);

 private:
  /// Checks the tensors. Nothing if they are empty.
  Projections* projections_for(const ConstTensor& input, const Tensor& output, Domain from);

  std::atomic<bool> is_stopped_ = false;
  std::optional<GivenScan> scan_;
  std::unique_ptr<Device> device_;
  RunContext context_;
  std::optional<Projections> projections_;
};

}  // namespace tomobatch
