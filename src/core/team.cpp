#include "core/team.hpp"

#include <algorithm>

namespace tomobatch {

std::vector<std::string> Team::gather(const std::string& text) {
  if (rank() > 0) {
    send_text(0, text);
    return {};
  }
  std::vector<std::string> texts{text};
  for (int other = 1; other < size(); ++other) texts.push_back(receive_text(other));
  return texts;
}

std::string Team::broadcast(const std::string& text) {
  if (rank() > 0) return receive_text(0);
  for (int other = 1; other < size(); ++other) send_text(other, text);
  return text;
}

void Team::send_bytes(int to, std::span<const std::byte> bytes) {
  send(to, bytes.size(), [&](std::size_t offset, std::span<std::byte> part) {
    std::ranges::copy(bytes.subspan(offset, part.size()), part.begin());
  });
}

void Team::send_text(int to, const std::string& text) {
  const std::size_t length = text.size();
  send_bytes(to, std::as_bytes(std::span(&length, 1)));
  send_bytes(to, std::as_bytes(std::span(text)));
}

std::string Team::receive_text(int from) {
  std::size_t length = 0;
  receive(from, std::as_writable_bytes(std::span(&length, 1)));
  std::string text(length, '\0');
  receive(from, std::as_writable_bytes(std::span(text)));
  return text;
}

std::vector<double> Team::broadcast_numbers(std::vector<double> numbers) {
  const std::string bytes = broadcast({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)});
  numbers.resize(bytes.size() / sizeof(double));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), bytes.size());
  return numbers;
}

}  // namespace tomobatch
