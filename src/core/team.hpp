#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tomobatch {

/// The ranks that share one solve, numbered from 0. One thread may send while another receives. A call that has to wait
/// is a safe point, so a rank that has failed holds up no other.
class Team {
 public:
  /// Gives the bytes of a message from `offset` on.
  using Source = std::function<void(std::size_t offset, std::span<std::byte> part)>;
  /// A message may be received in several calls, of multiples of this and then the rest.
  static constexpr std::size_t kPacketBytes = std::size_t{2} << 20;

  virtual ~Team() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Those to one rank keep their order.
  virtual void send(int to, std::size_t bytes, const Source& source) = 0;
  virtual void receive(int from, std::span<std::byte> bytes) = 0;

  // All ranks must make the same calls of the following.

  /// Every rank's text, by rank, on rank 0; nothing on the others.
  std::vector<std::string> gather(const std::string& text);
  /// Rank 0's text.
  std::string broadcast(const std::string& text);
  std::vector<double> broadcast_numbers(std::vector<double> numbers);

  /// Merges the ranks' values in their order, and gives every rank the same bits.
  template <class T, class Merge>
  T reduce(T value, Merge merge) {
    const std::span<std::byte> own = std::as_writable_bytes(std::span(&value, 1));
    if (rank() > 0) {
      send_bytes(0, own);
      receive(0, own);
      return value;
    }
    for (int other = 1; other < size(); ++other) {
      T part;
      receive(other, std::as_writable_bytes(std::span(&part, 1)));
      merge(value, part);
    }
    for (int other = 1; other < size(); ++other) send_bytes(other, own);
    return value;
  }

  double sum(double value) {
    return reduce(value, [](double& all, double part) { all += part; });
  }

 private:
  void send_bytes(int to, std::span<const std::byte> bytes);
  void send_text(int to, const std::string& text);
  std::string receive_text(int from);
};

class TeamOfOne final : public Team {
 public:
  /// It has no state, so one serves all.
  static Team& instance() {
    static TeamOfOne team;
    return team;
  }

  int rank() const override { return 0; }
  int size() const override { return 1; }
  void send(int /*to*/, std::size_t /*bytes*/, const Source& /*source*/) override { throw std::logic_error(kAlone); }
  void receive(int /*from*/, std::span<std::byte> /*bytes*/) override { throw std::logic_error(kAlone); }

 private:
  static constexpr const char* kAlone = "there is no other rank";
};

}  // namespace tomobatch
