// The module tomobatch._core; _core.pyi describes it. Arrays come by DLPack, and are neither converted nor copied here.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <bit>

#include "library/given_options.hpp"
#include "library/workbench.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace tomobatch {
namespace {

using Input = nb::ndarray<const float, nb::c_contig>;
using Output = nb::ndarray<float, nb::c_contig>;

/// The arguments of one call. It holds their arrays, and is made and destroyed with the interpreter's lock.
class Arguments {
 public:
  explicit Arguments(int gpu) : gpu_(gpu) {}

  ConstTensor input(nb::handle given) {
    const auto& array = inputs_.emplace_back(nb::cast<Input>(given, false));
    return {array.data(), shape_of(array)};
  }
  Tensor output(nb::handle given) {
    output_ = nb::cast<Output>(given, false);
    return {output_.data(), shape_of(output_)};
  }
  Options options(const nb::dict& given) {
    Options all;
    for (const auto& [key, value] : given) all[nb::cast<std::string>(key)] = option(value);
    return all;
  }

 private:
  template <class Array>
  Sizes shape_of(const Array& array) const {
    const bool is_on_gpu = array.device_type() == nb::device::cuda::value;
    if ((is_on_gpu ? array.device_id() : -1) != gpu_) throw JobError("all arrays of a call must be on one device");
    return {array.shape_ptr(), array.shape_ptr() + array.ndim()};
  }

  Option option(nb::handle given) {
    if (nb::isinstance<nb::bool_>(given)) return nb::cast<bool>(given);
    if (nb::isinstance<nb::float_>(given)) return nb::cast<double>(given);
    if (nb::isinstance<nb::str>(given)) return nb::cast<std::string>(given);
    if (nb::isinstance<nb::list>(given)) return nb::cast<std::vector<double>>(given);
    return input(given);
  }

  int gpu_;
  std::vector<Input> inputs_;
  Output output_;
};

class Bench {
 public:
  Bench(std::optional<GivenScan> scan, int gpu, std::uintptr_t stream, int threads)
      : gpu_(gpu),
        workbench_(
            std::make_unique<Workbench>(Resources{gpu, std::bit_cast<void*>(stream), threads}, std::move(scan))) {}
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  /// A forked child has none of its threads, and would wait for them for ever.
  ~Bench() {
    if (getpid() != process_) std::ignore = workbench_.release();
    const nb::gil_scoped_release unlocked;  // since a GPU first finishes the last call
    workbench_.reset();
  }

  void stop() { workbench_->stop(); }

  Records run(std::string_view name, nb::handle from, nb::handle to, const nb::dict& given,
              const ProgressCallback& progress) {
    Arguments arguments(gpu_);
    const ConstTensor input = arguments.input(from);
    const Tensor output = arguments.output(to);
    const Options options = arguments.options(given);
    const nb::gil_scoped_release unlocked;
    if (name == "forward") {
      workbench_->forward(input, output);
    } else if (name == "transposed") {
      workbench_->transposed(input, output);
    } else if (name == "fbp_transposed") {
      workbench_->fbp_transposed(input, output, options);
    } else {
      return name == "equalize" ? workbench_->equalize(input, output, options, progress)
                                : workbench_->reconstruct(name, input, output, options, progress);
    }
    return {};
  }

 private:
  pid_t process_ = getpid();
  int gpu_;
  std::unique_ptr<Workbench> workbench_;
};

void translate_errors(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const JobError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const ItemError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

void bind_tables(nb::module_& module) {
  nb::class_<Parameter>(module, "Key")
      .def_ro("name", &Parameter::key)
      .def_ro("help", &Parameter::help)
      .def_ro("default", &Parameter::fallback)
      .def_prop_ro("takes_array", &Parameter::names_file)
      .def_prop_ro("expectation", &expectation_with_arrays);
  module.def("keys", [](std::string_view name) {
    return name == "geometry" ? GivenScan::keys() : tensor_stage(name).parameters;
  });
  module.def("summary", [](std::string_view name) { return tensor_stage(name).summary; });
}

}  // namespace
}  // namespace tomobatch

NB_MODULE(_core, module) {
  using namespace tomobatch;
  module.attr("version") = TOMOBATCH_VERSION;
  nb::set_leak_warnings(false);  // a daemon thread or a library may hold a projector to the end, which is no fault
  nb::register_exception_translator(translate_errors);
  bind_tables(module);

  nb::class_<Records>(module, "Records")
      .def_ro("warnings", &Records::warnings)
      .def_ro("residuals", &Records::residuals)
      .def_ro("centers", &Records::centers)
      .def_ro("rolls", &Records::rolls)
      .def_ro("weights", &Records::weights);
  nb::class_<GivenScan>(module, "Scan")
      .def("__init__",
           [](GivenScan* scan, const nb::dict& given) { new (scan) GivenScan(Arguments(-1).options(given)); })
      .def_prop_ro("warnings", &GivenScan::warnings)
      .def_prop_ro("volume_shape", &GivenScan::volume_shape)
      .def_prop_ro("scan_shape", &GivenScan::scan_shape);
  nb::class_<Bench>(module, "Bench")
      .def(nb::init<std::optional<GivenScan>, int, std::uintptr_t, int>(), "scan"_a.none(), "gpu"_a, "stream"_a,
           "threads"_a)
      .def("run", &Bench::run, "name"_a, "source"_a, "result"_a, "options"_a, "progress"_a.none())
      .def("stop", &Bench::stop);
}
