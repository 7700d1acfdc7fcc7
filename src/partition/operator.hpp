#pragma once

#include <array>
#include <utility>

#include "geometry/layout.hpp"
#include "partition/conveyor.hpp"

namespace tomobatch {

/// As RayStep, for arrays.
struct RayArrays {
  const Array* integrals = nullptr;
  Values measured = Field::uniform(NAN);
  Values weight = Field::uniform(1);
};

/// As VoxelStep, for arrays.
struct VoxelArrays {
  const Array& volume;
  Values weight = Field::uniform(1);
  Values mask = Field::uniform(1);
  Values min = Field::uniform(-INFINITY);
  Values max = Field::uniform(INFINITY);
  const float* finished = nullptr;
};

/// As Projection, for arrays. What was loaded must stay as it is until the projection that reads it.
class ArrayProjection {
 public:
  virtual ~ArrayProjection() = default;
  virtual void load_volume(Values volume, Values mask) = 0;
  virtual void load_rays(int subset, Values rays, Values measured) = 0;
  virtual std::vector<double> forward(int subset, const RayArrays& step) = 0;
  virtual void backward(int subset, const VoxelArrays& step) = 0;

  /// Both, where there is one subset.
  virtual std::vector<double> forward_and_back(const RayArrays& rays, const VoxelArrays& voxels) {
    std::vector<double> squares = forward(0, rays);
    backward(0, voxels);
    return squares;
  }
};

enum class Beside { before, after };

/// An argument of Operator::each.
struct Accessed {
  Values values;
  Access access = Access::read;

  template <class Source>
  Accessed(const Source& source, Access how = Access::read)  // NOLINT(google-explicit-constructor)
      : values(source), access(how) {}                       // NOLINT(google-explicit-constructor)
};

inline Accessed updated(const Array& array) { return {array, Access::update}; }
inline Accessed overwritten(const Array& array) { return {array, Access::overwrite}; }

/// A scan's system matrix, with the arrays that it acts on. A solver that uses nothing else serves every beam and back
/// end, on one device or cut over many. The ranks of a team all make the same calls.
class Operator {
 public:
  virtual ~Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  Device& device() const { return device_; }
  Team& team() const { return team_; }
  const ProjectorSetup& setup() const { return setup_; }
  const Scan& scan() const { return setup_.scan; }

  virtual std::string name() const = 0;
  virtual bool has_negative_weights() const = 0;
  virtual Index systems_in(const Array& volume) const { return scan().systems_in(volume.extent().slices); }
  /// Of zeros.
  virtual Array make(Domain domain, Index systems) = 0;
  /// The most views in any part of a scan.
  virtual Index part_views() const = 0;
  /// See Projector::open.
  virtual std::unique_ptr<ArrayProjection> open(std::span<const float> magnitudes) = 0;

  /// Calls `work` with the same values of each argument, as a SlabView or a Field, until it has seen all of this
  /// rank's. The first argument is an array. All are read, unless they are `updated` or `overwritten`.
  template <class Work, class... Arguments>
  void each(Work work, const Arguments&... arguments) const {
    each_of(std::array{Accessed(arguments)...},
            [&](std::span<const Staged> staged) { call_with<sizeof...(Arguments)>(work, staged); });
  }

  /// The same for volumes, with `shown` as a last argument. In front of them all, `work` gets the slice of `shown` that
  /// lies beside these, wherever it is held. That is null at the volume's face, or if `shown` is empty.
  template <class Work, class... Arguments>
  void each_beside(Beside side, const Array& shown, Work work, const Arguments&... arguments) const {
    each_beside_of(side, std::array{Accessed(arguments)..., Accessed(shown)},
                   [&](const float* beside, std::span<const Staged> staged) {
                     call_with<sizeof...(Arguments) + 1>(work, staged, beside);
                   });
  }

  /// Of each system, over all ranks.
  std::vector<Summary> summarize(const Array& array, Index systems) const;

 protected:
  Operator(Device& device, Team& team, ProjectorSetup setup, std::size_t ring_bytes)
      : device_(device), team_(team), setup_(std::move(setup)), conveyor_(device, team, ring_bytes) {}

  const Conveyor& conveyor() const { return conveyor_; }

 private:
  template <std::size_t kCount, class Work, class... Front>
  static void call_with(Work& work, std::span<const Staged> staged, Front... front) {
    [&]<std::size_t... kPlace>(std::index_sequence<kPlace...>) { work(front..., staged[kPlace]...); }
    (std::make_index_sequence<kCount>());
  }

  void each_of(std::span<const Accessed> arguments, const std::function<void(std::span<const Staged>)>& work,
               bool from_last = false) const;
  void each_beside_of(Beside side, std::span<const Accessed> arguments,
                      const std::function<void(const float*, std::span<const Staged>)>& work) const;
  /// Gives a neighbouring rank the slice that lies on this side of its own. Returns whether one has come in turn.
  bool exchange_slices(Beside side, const Array& array, const SlabView& received) const;

  Device& device_;
  Team& team_;
  ProjectorSetup setup_;
  Conveyor conveyor_;
};

/// Summarizes an array while Operator::each shows it, which saves a further trip through the device.
class Totals {
 public:
  Totals(const Operator& system_matrix, Index systems) : operator_(system_matrix), sums_(systems) {}

  void add(const SlabView& values);
  /// Of each system, over all ranks.
  std::vector<Summary> result() const;

 private:
  const Operator& operator_;
  std::vector<Summary> sums_;
};

}  // namespace tomobatch
