#pragma once

#include <future>
#include <optional>

#include "core/team.hpp"
#include "files/file.hpp"
#include "solvers/state_store.hpp"

// A checkpoint is a folder named after its number of passes. Its arrays lie as [slice][line][column] whatever the
// cut, each in up to 64 files so that many threads can write. It counts once every rank has flushed what it wrote and
// added a marker; the one before it is kept until then.

namespace tomobatch {

struct CheckpointPlace {
  fs::path folder;  // of one solve
  std::string recipe;
};

/// The recipe of each solve that has a folder in `parent`.
std::vector<std::string> checkpoint_recipes(const fs::path& parent);

class Checkpoints final : public StateStore {
 public:
  /// Finds the last whole one of this recipe, and removes all others.
  Checkpoints(Device& device, Team& team, CheckpointPlace place);

  bool has_one() const override { return found_.has_value(); }
  void restore(const SolverState& state) const override;

  bool disk_has_room(const SolverState& state) const override;
  void store(const SolverState& state) override;
  bool is_flushed() override;
  void wait_until_flushed() override;
  void remove_earlier() override;

 private:
  struct Marker {
    int ranks = 0;
    std::vector<float> norms;
    std::vector<double> numbers;
    std::map<std::string, std::uint64_t> file_sizes;

    template <class Archive>
    void serialize(Archive& archive) {
      archive(ranks, norms, numbers, file_sizes);
    }
  };

  fs::path folder_of(std::size_t passes) const { return place_.folder / std::to_string(passes); }
  static std::optional<Marker> whole_checkpoint_in(const fs::path& folder);
  std::string find_last() const;

  Device& device_;
  Team& team_;
  CheckpointPlace place_;
  std::optional<Marker> found_;
  std::vector<fs::path> folders_;  // oldest first
  std::future<void> removing_;
  std::future<void> flushing_;
};

}  // namespace tomobatch
