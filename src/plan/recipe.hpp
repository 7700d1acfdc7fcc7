#pragma once

#include "plan/items.hpp"
#include "plan/side_files.hpp"

// A *recipe* is all that decides a result's values, as lines of "key: value". Files stand in it by their fingerprints,
// and settings at their defaults are left out. So neither a moved folder nor a later release's new key changes it.
namespace tomobatch {

/// The part that the job decides.
std::string recipe_of(const Job& job, const SideFiles& side_files);
/// The batch's fingerprint is empty unless a stage spans it.
std::string whole_recipe(const std::string& job_recipe, const std::string& input_fingerprint,
                         const std::string& batch_fingerprint);

// Each of these is a further line for the file at `key`, with the newline in front, or nothing.
/// For files that feed it through links.
std::string linked_line(const std::string& key, const std::string& fingerprint);
/// For what is applied in reading it.
std::string reading_line(const std::string& key, const std::vector<std::string>& notes);
/// The lines for linked files alone, and all the others.
std::pair<std::string, std::string> split_off_linked(const std::string& lines);

/// Release 0.1 did not watch linked files or the number of projected views, so it is no change that a stored recipe
/// lacks them.
bool is_current(const std::string& stored, const std::string& wanted);
bool have_same_input(const std::string& stored, const std::string& wanted);
/// "sirt.iterations was 50 and is now 80", for each line that differs.
std::string describe_changes(const std::string& stored, const std::string& wanted);

/// The job as YAML for one input, with every default filled in.
std::string resolved_job(const Job& job, const Item& item, const ItemPlan& plan);

}  // namespace tomobatch
