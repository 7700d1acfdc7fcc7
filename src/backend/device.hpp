#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/all_ops.hpp"
#include "backend/convolution.hpp"
#include "backend/line_spectra.hpp"
#include "backend/patch_projector.hpp"
#include "backend/projector.hpp"
#include "backend/slab.hpp"
#include "backend/statistics.hpp"
#include "core/context.hpp"
#include "core/thread_pool.hpp"

namespace tomobatch {

enum class DeviceKind { cpu, gpu };

/// A back end. Any attached thread may call it. One thread's calls take effect in order, and are finished for other
/// threads after `synchronize`.
class Device {
 public:
  /// Fills or takes one chunk of a transfer; chunks come in order.
  using Producer = std::function<void(std::size_t offset, std::span<std::byte> chunk)>;
  using Consumer = std::function<void(std::size_t offset, std::span<const std::byte> chunk)>;

  /// `own` serves unless the context brings an allocator.
  Device(Context& context, std::unique_ptr<Allocator> own)
      : memory_(context.allocator ? std::move(context.allocator) : std::move(own)),
        stop_(context.stop_request),
        threads_(context.threads),
        stream_(context.stream) {}
  virtual ~Device() = default;

  virtual DeviceKind kind() const = 0;
  virtual std::string name() const = 0;
  /// The thread that opens a device is attached already.
  virtual void attach_thread() = 0;
  virtual void synchronize() = 0;

  /// Large transfers, which go through pinned buffers on a GPU and need no copy on the CPU. Several threads may
  /// make them at once, but a producer or consumer must not wait for another transfer. Both wait for their end.
  virtual void stream_in(void* to, std::size_t bytes, const Producer& produce) = 0;
  virtual void stream_out(const void* from, std::size_t bytes, const Consumer& consume) = 0;
  /// Copies between the host and the device, or within the device, and waits for the end.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Returns how many voxels the operation flagged.
  virtual Index apply(SlabView slab, const ops::Any& op) = 0;
  /// One summary a slice, of the finite voxels that the mask keeps.
  virtual std::vector<Summary> summarize(SlabView slab, Field mask) = 0;
  /// Counts the same voxels, in one histogram or, given a binning for each slice, in one a slice.
  virtual std::vector<std::uint64_t> histogram(SlabView slab, Field mask, std::span<const Binning> binnings) = 0;

  /// Counts the same voxels by the digits of their keys.
  virtual std::vector<std::uint64_t> count_digits(SlabView slab, Field mask, const Digits& digits) = 0;
  /// Adds the same voxels to the histograms of their tiles, which are in the device's memory.
  virtual void count_tiles(SlabView slab, Field mask, const Tiling& tiling, std::uint64_t* counts) = 0;

  virtual void convolve(const Convolution& convolution) = 0;
  virtual void transform(const LineTransform& lines) = 0;

  virtual std::unique_ptr<Projector> make_projector(const ProjectorSetup& setup) = 0;
  virtual std::unique_ptr<PatchProjector> make_patch_projector(const ProjectorSetup& setup) = 0;

  /// Host memory that `copy` moves at the full speed of the bus.
  virtual MemoryPool& host_memory() { return memory_; }

  MemoryPool& memory() { return memory_; }
  StopToken& stop() { return stop_; }
  ThreadPool& threads() { return threads_; }
  std::optional<void*> stream() const { return stream_; }
  Slab make_slab(Extent extent) { return {memory_.allocate<float>(extent.voxels()), extent}; }

  void clear(SlabView slab) { apply(slab, ops::Assign{Field::uniform(0)}); }

  Slab make_slab(Extent extent, Field values) {
    Slab slab = make_slab(extent);
    apply(slab, ops::Assign{values});
    return slab;
  }

  template <class T>
  Buffer<T> upload(std::span<const T> values) {
    Buffer<T> buffer = memory_.allocate<T>(values.size());
    copy(buffer.get(), values.data(), values.size_bytes());
    return buffer;
  }

  template <class T>
  std::vector<T> download(const T* from, std::size_t count) {
    std::vector<T> values(count);
    copy(values.data(), from, count * sizeof(T));
    return values;
  }

 private:
  MemoryPool memory_;
  StopToken stop_;
  ThreadPool threads_;
  std::optional<void*> stream_;
};

/// Voxel updates, by the kernels that make them.
struct Work {
  double shared = 0;  // with a weight that serves many slices
  double unshared = 0;

  /// Of an iterative solver's projections.
  static Work of(const Scan& scan, double updates) {
    constexpr double kLayersCost = 3;
    return may_be_layered(scan)    ? Work{kLayersCost * updates, 0}
           : scan.couples_slices() ? Work{0, updates}
                                   : Work{updates, 0};
  }
};

/// What a back end's memory use and speed are, so that a job can be planned where that device is not at hand.
struct DeviceModel {
  DeviceKind kind;
  /// The most that a projector and one of its stacks hold, when `slices` slices are to be projected.
  std::size_t (*projector_bytes)(const ProjectorSetup& setup, Index slices);

  /// Float32 data in a slab that keeps the device busy; more would only cost memory, and work at a stop.
  std::size_t slab_bytes;
  /// Rough rates, for estimates: voxel updates, and bytes that one pass reads and writes.
  double updates_per_second;
  double unshared_updates_per_second;  // where slices do not share their weights
  double bytes_per_second;

  double seconds_for(Work work) const {
    return work.shared / updates_per_second + work.unshared / unshared_updates_per_second;
  }
};

}  // namespace tomobatch
