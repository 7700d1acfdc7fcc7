#pragma once

#include "job/job.hpp"

namespace tomobatch {

/// Checks a job as it was typed, and throws JobError with all its mistakes. If its `study` lets items differ, the
/// geometry and the stages are taken as far as they hold for all, and only `job_for` checks them.
Job read_job(Value root, const fs::path& file, std::shared_ptr<const Study> study);

/// The same with an item's settings applied, and with what its templates stand for.
Job read_job_of_item(Value root, const Job& common, const Templates& templates);

}  // namespace tomobatch
