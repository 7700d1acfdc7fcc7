#pragma once

#include <atomic>

namespace tomobatch {

/// Asks this process to stop at its next safe point. Safe in a signal handler.
void request_stop() noexcept;
/// What a StopToken of this process follows.
const std::atomic<bool>& stop_flag() noexcept;
bool stop_requested() noexcept;

/// A safe point: throws Stopped after a request.
void throw_if_stopped();

/// Turns SIGUSR1, SIGTERM and SIGINT into requests. Repeats change nothing, since Slurm sends SIGTERM twice.
void stop_on_signals();

/// Has a limit on the size of files fail the write that meets it, in place of killing the process.
void report_size_limits();

}  // namespace tomobatch
