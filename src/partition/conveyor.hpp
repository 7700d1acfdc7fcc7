#pragma once

#include <functional>
#include <optional>

#include "core/team.hpp"
#include "partition/array.hpp"

namespace tomobatch {

enum class Access { read, update, overwrite };

/// Some slices of a part that an action needs on the device. Without a part, it is given the field.
struct Use {
  Part* part = nullptr;
  Range slices;
  Access access = Access::read;
  Field field;

  /// Of the part at `place` in an array that is cut like `values`. An empty array gives nothing.
  static Use of(const Values& values, std::size_t place, Range slices, Access access = Access::read) {
    if (values.array() == nullptr) return {.field = values.field()};
    if (!*values.array()) return {};
    return {&values.array()->parts()[place], slices, access};
  }
};

/// A use once it is on the device, as a SlabView or a Field.
struct Staged : SlabView {
  Field given;
  // Of its array:
  Index first_slice = 0;
  std::span<const int> lines;  // as in Region

  operator Field() const { return values != nullptr ? field() : given; }  // NOLINT(google-explicit-constructor)
};

struct Action {
  std::vector<Use> uses;
  std::function<void(std::span<const Staged>)> work;
  /// In place of any work, the first use goes to this rank.
  std::optional<int> receiver;
  /// Values of the first use's size come from this rank, and are given to `work` after the uses.
  std::optional<int> sender;
};

/// Takes parts through the device. While the caller's thread works on one action, others bring in what the next ones
/// use, put back what the last ones wrote, and send. Parts that live on the device are used where they are.
class Conveyor {
 public:
  /// The `ring_bytes` of device memory that it takes while it runs must hold what any one action uses.
  Conveyor(Device& device, Team& team, std::size_t ring_bytes)
      : device_(device), team_(team), ring_bytes_(ring_bytes) {}

  /// With the effect of doing them in order. The transfers between ranks must stand in one order on all of them, and
  /// nothing that has been sent may be written afterwards.
  void run(const std::vector<Action>& actions) const;

  /// Cuts some slices of a part so that several actions with this many uses are under way at once.
  std::vector<Range> portions(Extent extent, Range slices, int uses) const;

 private:
  Device& device_;
  Team& team_;
  std::size_t ring_bytes_;
};

}  // namespace tomobatch
