#include "resume/journal.hpp"

#include "io/fingerprint.hpp"
#include "io/serialization.hpp"

namespace tomobatch {
namespace {

// Part of every checksum. Raise it when records, passes or scratch files change, and old work then starts over.
constexpr const char* kVersion = "tomobatch journal 4";
constexpr std::size_t kChecksumBytes = 16;

std::string checksum_of(const std::string& payload) { return hash_of(kVersion + payload); }

/// A record is its length, its checksum and its payload. Moves `offset` past a sound one.
std::optional<std::string> read_record(const File& file, std::uint64_t& offset) {
  const auto read = [&](std::uint64_t from, std::size_t count) {
    std::string bytes(count, '\0');
    file.read_some(from, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  };
  const auto length = unpack<std::uint64_t>(read(offset, sizeof(std::uint64_t)));
  const std::uint64_t payload_offset = offset + sizeof(length) + kChecksumBytes;
  if (length > file.size() || payload_offset + length > file.size()) return std::nullopt;
  std::string payload = read(payload_offset, length);
  if (read(offset + sizeof(length), kChecksumBytes) != checksum_of(payload)) return std::nullopt;
  offset = payload_offset + length;
  return payload;
}

}  // namespace

Journal Journal::create(const fs::path& path, const Header& header) {
  Journal journal(path);
  journal.header_ = header;
  File(path, File::Mode::create).resize(0);
  journal.append_bytes(pack(header));
  sync_folder(path.parent_path());
  return journal;
}

std::optional<Journal> Journal::open(const fs::path& path, const std::function<void(const SlabRecord&)>& replay) {
  if (!fs::exists(path)) return std::nullopt;
  const File file(path, File::Mode::read);
  Journal journal(path);
  const std::optional<std::string> header = read_record(file, journal.end_);
  if (!header) return std::nullopt;
  journal.header_ = unpack<Header>(*header);
  while (const std::optional<std::string> record = read_record(file, journal.end_)) replay(unpack<SlabRecord>(*record));
  return journal;
}

void Journal::append(const SlabRecord& record) { append_bytes(pack(record)); }

void Journal::append_bytes(const std::string& payload) {
  const std::string bytes = pack<std::uint64_t>(payload.size()) + checksum_of(payload) + payload;
  const File file(path_, File::Mode::write);
  // Records after a damaged one are done again, and must not come back to life behind their replacements.
  if (file.size() > end_) file.resize(end_);
  file.write(end_, std::as_bytes(std::span(bytes)));
  file.sync();
  end_ += bytes.size();
}

}  // namespace tomobatch
