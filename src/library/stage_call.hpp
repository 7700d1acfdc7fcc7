#pragma once

#include "library/given_options.hpp"
#include "stages/common/stage.hpp"

namespace tomobatch {

/// Runs a job's stages on tensors in place of files, a whole volume at a time. So its values are those of a job.
class StageCall {
 public:
  /// `start` is one volume of the input. A solver gets the stage that the geometry's roll implies before it. The
  /// options must outlive the call. Throws JobError and ItemError.
  StageCall(Device& device, const StageType& type, const Options& options, const Layout& start,
            const ScanSpec& geometry, ConstTensor input, Tensor output);

  Records run(RunContext& context, const ProgressCallback& progress) const;

 private:
  /// Gives each tensor among the options the header of a file.
  void describe_tensors();
  Slab side_for(const Side& side, Index volume) const;
  Piece piece_for(Index volume) const;
  void enter(const Stage& stage, Index volume, Piece& piece) const;
  /// For each volume, the rounds of a stage that pools them.
  std::vector<std::vector<Tally>> pooled_rounds(const Stage& stage) const;
  void leave(const Stage& stage, Piece& piece, Records& records) const;

  Device& device_;
  Extent start_;
  Index volumes_;
  ConstTensor input_;
  Tensor output_;
  GivenOptions options_;
  std::map<SideKey, InputFile> files_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::vector<std::string> warnings_;
};

/// Checks options as a job's are checked. Throws JobError.
GivenOptions options_of(const StageType& type, const Options& options);

}  // namespace tomobatch
