#pragma once

#include <memory>

#include "core/ranks.hpp"

namespace tomobatch {

/// The ranks that a launcher started, or this process alone. Without a launcher MPI is not touched: it would cost
/// a third of a second, and fails where there is no ssh.
std::unique_ptr<Ranks> join_world();

/// Leaves in step with the other ranks. Not a destructor's job, since it waits for them all.
void leave_world(std::unique_ptr<Ranks> ranks);

/// Ends every rank at once, for when this one can no longer take part.
void abort_world(int status);

}  // namespace tomobatch
