#include "library/workbench.hpp"

#include <fmt/format.h>

#include "core/cores.hpp"
#include "cpu/cpu_device.hpp"
#include "cuda/gpu_device.hpp"
#include "library/stage_call.hpp"
#include "library/tensors.hpp"
#include "stages/registry.hpp"
#include "stages/solving/reconstruction.hpp"

namespace tomobatch {
namespace {

std::unique_ptr<Device> open_device_for(const Resources& resources, const std::atomic<bool>& stop_request) {
  constexpr int kMostThreads = 4096;
  if (resources.threads < 0 || resources.threads > kMostThreads)
    throw JobError(fmt::format("threads: expected 0 to {}, but found {}", kMostThreads, resources.threads));
  const int threads = resources.threads > 0 ? resources.threads : static_cast<int>(allowed_cores().size());
  if (resources.gpu < 0) return cpu::open_device({threads, &stop_request});
  return gpu::open_device(resources.gpu, {threads, &stop_request, resources.stream});
}

/// Lasts as long as a call works on the device.
class Visit {
 public:
  explicit Visit(Device& device) : device_(device) { device.attach_thread(); }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { device_.memory().end_call(); }

 private:
  Device& device_;
};

}  // namespace

const StageType& tensor_stage(std::string_view name) {
  static const std::array types{fbp_type(), sirt_type(), cgls_type(), tv_type(), equalize_type()};
  for (const StageType& type : types) {
    if (type.name == name) return type;
  }
  throw JobError(fmt::format("'{}' is no solver. They are fbp, sirt, cgls and tv", name));
}

Workbench::Workbench(const Resources& resources, std::optional<GivenScan> scan)
    : scan_(std::move(scan)), device_(open_device_for(resources, is_stopped_)), context_{*device_} {
  device_->memory().end_call();
}

Projections* Workbench::projections_for(const ConstTensor& input, const Tensor& output, Domain from) {
  require_result(input, output, scan_->result_shape(input.shape, from));
  if (!projections_) projections_.emplace(*device_, *scan_);
  return values_in(output.shape) > 0 ? &*projections_ : nullptr;
}

void Workbench::forward(const ConstTensor& volume, const Tensor& scan) {
  const Visit visit(*device_);
  if (Projections* projections = projections_for(volume, scan, Domain::volume)) projections->forward(volume, scan);
}

void Workbench::transposed(const ConstTensor& scan, const Tensor& volume) {
  const Visit visit(*device_);
  if (Projections* projections = projections_for(scan, volume, Domain::projections))
    projections->transposed(scan, volume);
}

void Workbench::fbp_transposed(const ConstTensor& volume, const Tensor& scan, const Options& options) {
  const GivenOptions given = options_of(tensor_stage("fbp"), options);
  const Visit visit(*device_);
  if (Projections* projections = projections_for(volume, scan, Domain::volume))
    projections->fbp_transposed(filter_of(given.settings()), given.settings().integer("pad"), volume, scan);
}

Records Workbench::reconstruct(std::string_view solver, const ConstTensor& scan, const Tensor& volume, Options options,
                               const ProgressCallback& progress) {
  const StageType& type = tensor_stage(solver);
  if (!type.gives) throw JobError(type.name + " is no solver, and has a function of its own");
  const Visit visit(*device_);
  require_result(scan, volume, scan_->result_shape(scan.shape, Domain::projections));
  options.try_emplace("precision", scan_->precision_name());
  // Rows that have nothing to do with each other all go together, and so share their weights.
  const ScanSpec& spec = scan_->spec();
  const bool are_apart = !scan_->couples_slices() && solver != "tv" && !spec.leans() && !spec.finds_center;
  const Layout start = scan_->layout(are_apart ? slab_of(scan).extent.slices : rows_in(scan.shape));
  Records records = StageCall(*device_, type, options, start, spec, scan, volume).run(context_, progress);
  std::erase_if(records.warnings, [&](const std::string& own) { return std::ranges::count(scan_->warnings(), own); });
  return records;
}

Records Workbench::equalize(const ConstTensor& image, const Tensor& result, const Options& options,
                            const ProgressCallback& progress) {
  const Visit visit(*device_);
  if (image.shape.size() < 2)
    throw JobError(fmt::format("expected an image with two axes or more, but found {}", to_text(image.shape)));
  require_result(image, result, mapped_shape(image.shape, {}, {}));
  const Layout start{.extent = slab_of(image).extent.with_slices(rows_in(image.shape))};
  if (start.extent.cells() > kMostCells) throw JobError(fmt::format("a slice has over {} voxels", kMostCells));
  context_.references.clear();
  return StageCall(*device_, tensor_stage("equalize"), options, start, {}, image, result).run(context_, progress);
}

}  // namespace tomobatch
