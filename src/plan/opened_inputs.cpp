#include "plan/opened_inputs.hpp"

#include "io/fingerprint.hpp"
#include "io/series.hpp"
#include "io/signature.hpp"
#include "plan/output_paths.hpp"

namespace tomobatch {
namespace {

OpenedInput read_header(const Job& job, const Item& item) {
  const bool may_hold_exports =
      item.is_series && job.has_stage("export") && is_below(job.directory, fs::path(item.templates().dir) / "");
  const auto is_own_output = [&](const fs::path& path) {
    const fs::path name = path.filename();
    const fs::path result = OutputPaths(job.directory).result(item);
    const bool has_such_name = name == result.filename() || name == "index.h5" || name == "report.html" ||
                               name == "results.csv" || name.extension() == ".png" ||
                               (job.output.has("merged") && name == job.output.text("merged"));
    const std::optional<Signature> signature = may_hold_exports ? Signature::in(path) : std::nullopt;
    return (has_such_name || (signature && signature->input == hash_of(item.input_name))) &&
           is_output_in(job.directory, path);
  };
  InputFile header = item.is_series ? open_series(item.path, Role::data, is_own_output) : open_input(item.path);
  OpenedInput opened{.files = FileWatch(header.all_files()), .fingerprint = header.fingerprint()};
  opened.linked[""] = FileWatch(header.further_files(header.linked)).fingerprint();
  for (auto& [name, companion] : header.companions)
    opened.linked[name] = FileWatch(header.further_files(std::exchange(companion.files, {}))).fingerprint();
  header.members = {};
  header.linked.clear();
  opened.header = std::move(header);
  return opened;
}

}  // namespace

std::shared_ptr<const OpenedInput> OpenedInputs::open(const Item& item) {
  return recent_.get(item.path, [&] { return std::make_shared<const OpenedInput>(read_header(job_, item)); });
}

}  // namespace tomobatch
