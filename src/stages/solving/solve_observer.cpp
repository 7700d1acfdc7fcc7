#include "stages/solving/solve_observer.hpp"

namespace tomobatch {
namespace {

/// On a slow disk checkpoints come less often, so that they never take over 4% of the time.
constexpr double kWorkPerStoring = 25;

/// Before one has been timed. The default interval is stretched as a modest disk would need, and any other in
/// proportion.
double first_interval(double checkpoint_seconds, const SolverState& state) {
  constexpr double kBytesPerSecond = 1.5e9;
  const double storing = static_cast<double>(state.bytes()) / kBytesPerSecond;
  return checkpoint_seconds * std::max(1.0, kWorkPerStoring * storing / kUsualCheckpointSeconds);
}

struct Vote {
  bool stops = false;
  bool is_due = false;
  bool is_flushed = false;

  void merge(const Vote& other) {
    *this = {stops || other.stops, is_due && other.is_due, is_flushed && other.is_flushed};
  }
};

}  // namespace

SolveObserver::SolveObserver(RunContext& context, bool is_one_system, Piece& piece, Team& team, Index systems,
                             int iterations)
    : context_(context), piece_(piece), team_(team), systems_(systems), iterations_(iterations) {
  if (is_one_system && piece.open_checkpoints) checkpoints_ = piece.open_checkpoints(context.device, team);
}

SolveObserver::~SolveObserver() { context_.device.stop().defer(false); }

void SolveObserver::begin(const SolverState& state) {
  if (!resumes()) return;
  checkpoints_->restore(state);
  earlier_iterations_ = std::min(static_cast<int>(state.norms.size()), iterations_);
}

void SolveObserver::advance(Index systems) {
  advances_ += systems;
  context_.report_progress(static_cast<double>(earlier_iterations_ + advances_) /
                           static_cast<double>(systems_ * iterations_));
}

void SolveObserver::pause(const SolverState& state) {
  if (!checkpoints_) return;
  StopToken& stop = context_.device.stop();
  stop.defer(true);
  const double interval = storing_seconds_ == 0
                              ? first_interval(context_.checkpoint_seconds, state)
                              : std::max(context_.checkpoint_seconds, kWorkPerStoring * storing_seconds_);
  const bool is_due = since_stored_.seconds() >= interval && std::ssize(state.norms) < iterations_;
  const Vote vote =
      team_.reduce(Vote{stop.is_requested(), is_due, checkpoints_->is_flushed()}, std::mem_fn(&Vote::merge));
  if (vote.is_flushed) checkpoints_->remove_earlier();
  if (!vote.stops && !(vote.is_due && vote.is_flushed)) return;
  store(state);
  if (vote.stops) {
    checkpoints_->wait_until_flushed();
    throw Stopped();
  }
  stop.defer(false);
}

void SolveObserver::store(const SolverState& state) {
  const Stopwatch storing;
  if (team_.sum(team_.rank() == 0 && !checkpoints_->disk_has_room(state) ? 1 : 0) > 0) {
    piece_.note("the disk had no room for a checkpoint of the solve", Piece::kUncounted);
  } else {
    checkpoints_->store(state);
  }
  storing_seconds_ = storing.seconds();
  since_stored_ = {};
}

}  // namespace tomobatch
