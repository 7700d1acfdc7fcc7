#pragma once

#include <cmath>
#include <cstdint>
#include <span>

// Sums that do not depend on the order of their terms. They are kept in fixed point, as digits of 32 bits with room for
// carries, so two sums merge by adding their digits. The range holds any sum of squares of float32 values.
namespace tomobatch::exact_sum {

constexpr int kDigits = 23;
constexpr int kLowestPower = -384;

inline void add(std::span<std::uint64_t, kDigits> digits, long double term) {
  for (int place = kDigits - 1; place >= 0; --place) {
    const int power = kLowestPower + 32 * place;
    const long double digit = std::trunc(std::ldexp(term, -power));
    digits[place] += static_cast<std::uint64_t>(static_cast<std::int64_t>(digit));
    term -= std::ldexp(digit, power);
  }
}

inline long double total(std::span<const std::uint64_t, kDigits> digits) {
  long double sum = 0;
  for (int place = kDigits - 1; place >= 0; --place)
    sum += std::ldexp(static_cast<long double>(static_cast<std::int64_t>(digits[place])), kLowestPower + 32 * place);
  return sum;
}

/// One of several sums that lie in a row.
template <class Row>
auto nth(Row& row, std::size_t which) {
  return std::span(row).subspan(which * kDigits).template first<kDigits>();
}

}  // namespace tomobatch::exact_sum
