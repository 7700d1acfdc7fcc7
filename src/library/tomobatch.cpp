#include <tomobatch/tomobatch.hpp>

#include "library/workbench.hpp"

namespace tomobatch {
namespace {

/// Callers know only the standard exceptions.
template <class Call>
auto with_public_errors(Call call) {
  try {
    return call();
  } catch (const JobError& error) {
    throw std::invalid_argument(error.what());
  } catch (const ItemError& error) {
    throw std::invalid_argument(error.what());
  }
}

}  // namespace

struct __attribute__((visibility("hidden"))) RayTransform::State {
  Workbench workbench;
};

RayTransform::RayTransform(const Options& geometry, const Resources& resources)
    : state_(with_public_errors([&] {
        return new State{{resources, GivenScan(geometry)}};
      })) {}
RayTransform::RayTransform(RayTransform&& other) noexcept = default;
RayTransform& RayTransform::operator=(RayTransform&& other) noexcept = default;
RayTransform::~RayTransform() = default;

std::vector<std::string> RayTransform::warnings() const { return state_->workbench.scan().warnings(); }
Sizes RayTransform::volume_shape() const { return state_->workbench.scan().volume_shape(); }
Sizes RayTransform::scan_shape() const { return state_->workbench.scan().scan_shape(); }

void RayTransform::forward(const ConstTensor& volume, const Tensor& scan) {
  with_public_errors([&] { state_->workbench.forward(volume, scan); });
}

void RayTransform::transposed(const ConstTensor& scan, const Tensor& volume) {
  with_public_errors([&] { state_->workbench.transposed(scan, volume); });
}

Records RayTransform::reconstruct(std::string_view solver, const ConstTensor& scan, const Tensor& volume,
                                  const Options& options, const ProgressCallback& progress) {
  return with_public_errors([&] { return state_->workbench.reconstruct(solver, scan, volume, options, progress); });
}

Records equalize(const ConstTensor& image, const Tensor& result, const Options& options, const Resources& resources) {
  return with_public_errors([&] { return Workbench(resources, std::nullopt).equalize(image, result, options, {}); });
}

}  // namespace tomobatch
