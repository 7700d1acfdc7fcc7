#include "resume/batch_tallies.hpp"

#include "io/fingerprint.hpp"
#include "io/serialization.hpp"

namespace tomobatch {
namespace {

constexpr const char* kTalliesVersion = "tomobatch tallies 2";

std::string hash_of_names(const std::set<std::string>& names) {
  std::string hash;
  for (const std::string& name : names) hash = hash_of(hash += name);
  return hash;
}

}  // namespace

BatchTallies::BatchTallies(const Batch& batch, const Pool& pool, const OutputPaths& paths)
    : paths_(paths), pool_(pool) {
  if (pool.fingerprint.empty()) return;
  file_ = paths.batch_tallies(batch.entries[pool.entries[0]].item);
  stamp_ = kTalliesVersion + pool.recipe;
  // The file is the hash of the stamp and the tallies, and then the tallies.
  const std::string stored = read_file(file_).value_or("");
  const std::string payload = stored.substr(std::min(stored.size(), hash_of(stamp_).size()));
  if (stored.starts_with(hash_of(stamp_ + payload))) known_ = unpack<std::vector<Round>>(payload);
}

int BatchTallies::end_pass(const Shape& shape) const {
  std::size_t rounds = 0;
  int pass = 0;
  while (pass < std::ssize(shape.passes) && rounds <= known_.size()) rounds += shape.passes[pass++].spans_batch ? 1 : 0;
  return pass;
}

void BatchTallies::add(const Item& item, const Shape& shape, const std::vector<Tally>& tallies) {
  gathering_.merge(tallies.at(end_pass(shape) - 1));
  counted_.insert(item.name);
}

bool BatchTallies::covers_those_done(const Batch& batch) const {
  if (known_.empty()) return true;
  std::set<std::string> done;
  for (const std::size_t place : pool_.entries) {
    const Entry& entry = batch.entries[place];
    if (entry.state == Entry::State::done) done.insert(entry.item.name);
  }
  const std::string items = hash_of_names(done);
  return done.empty() || std::ranges::all_of(known_, [&](const Round& round) { return round.items == items; });
}

void BatchTallies::close_round() {
  known_.push_back({std::exchange(gathering_, {}), hash_of_names(std::exchange(counted_, {}))});
  const std::string payload = pack(known_);
  const fs::path partial = paths_.temporary("/batch-tallies");
  write_file(partial, hash_of(stamp_ + payload) + payload);
  publish_file(partial, file_);
}

void BatchTallies::share(const Shape& shape, std::vector<Tally>& tallies) const {
  std::size_t round = 0;
  for (std::size_t pass = 0; pass < tallies.size(); ++pass) {
    if (shape.passes[pass].spans_batch) tallies[pass] = known_.at(round++).tally;
  }
}

}  // namespace tomobatch
