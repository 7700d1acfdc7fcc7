// libFuzzer's entry to the parsers. TOMOBATCH_FUZZ picks one: job, angles, table or image. scripts/sanitize runs
// them.

#include <cstdlib>
#include <map>
#include <string>

#include "core/error.hpp"
#include "io/angle_file.hpp"
#include "io/hdf5_input.hpp"
#include "io/table_file.hpp"
#include "plan/memory_plan.hpp"
#include "plan/planner.hpp"

namespace tomobatch {
namespace {

/// The job is planned for the file scan.nii. A last line that starts with "#--set " is also given as that option.
void try_job(const fs::path& path, const std::string& text) {
  JobSource source{path};
  if (const std::size_t at = text.rfind("#--set "); at != std::string::npos)
    source.overrides.push_back(text.substr(at + 7));
  const Job job = load_job(source);
  const Planner planner(job);
  const Item item{"scan", "scan.nii"};
  planner.result_header(item, planner.plan(item), "cpu");
}

void try_angles(const fs::path& path, const std::string& text) {
  if (text.size() % 2 == 0) {
    read_angles(path);
  } else {
    ScanSpec().set_vectors(read_rows(path, 12).numbers);
  }
}

void try_table(const fs::path& path, const std::string& /*text*/) {
  read_table(path, [](const std::string& key) { return key.find('.') != std::string::npos; });
}

void try_image(const fs::path& path, const std::string& /*bytes*/) {
  if (is_hdf5(path)) return;  // that parser is the library's
  const InputFile file = open_input(path);
  file.layout(Domain::projections, kProjectionAxes);
  ValueReader reader(file.array);
  const auto [i, j, k] = file.array.sizes;
  reader.read(0, {0, 0, 0}, std::min<Index>(i, 100));
  reader.read(file.array.volumes - 1, {i - 1, j - 1, k - 1}, 1);
}

const std::map<std::string, void (*)(const fs::path&, const std::string&)> kParsers{
    {"job", try_job}, {"angles", try_angles}, {"table", try_table}, {"image", try_image}};

}  // namespace
}  // namespace tomobatch

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tomobatch;
  static const std::string parser = std::getenv("TOMOBATCH_FUZZ") != nullptr ? std::getenv("TOMOBATCH_FUZZ") : "job";
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const fs::path path = "fuzzed." + parser;
  write_file(path, bytes);
  try {
    kParsers.at(parser)(path, bytes);
  } catch (const JobError&) {
    return 0;
  } catch (const ItemError&) {
    return 0;
  }
  return 0;
}
