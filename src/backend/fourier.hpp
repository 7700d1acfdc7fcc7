#pragma once

#include "core/portable.hpp"

// The butterflies of a radix-4 FFT, for both back ends. cuFFT would be a library of 280 MB for every host to have.
//
// A pass takes points that lie a *stride* apart, in runs of four strides. Forward, the strides go from a quarter of the
// length down to 1, which leaves the frequencies in the order of their reversed digits. The inverse takes them so.
namespace tomobatch::fourier {

/// Where a forward transform of this length leaves a frequency, and the other way round.
TOMOBATCH_PORTABLE int reversed_digits(int index, int length) {
  int reversed = 0;
  for (int rest = length; rest > 1; rest >>= 2, index >>= 2) reversed = 4 * reversed + (index & 3);
  return reversed;
}

template <class Real>
struct Complex {
  Real re;
  Real im;

  TOMOBATCH_PORTABLE Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
  TOMOBATCH_PORTABLE Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
  TOMOBATCH_PORTABLE Complex operator*(Complex other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
};

template <class Real>
struct Quartet {
  Complex<Real> a, b, c, d;

  /// The transform of four points.
  template <bool kInverse>
  TOMOBATCH_PORTABLE Quartet mixed() const {
    const Complex<Real> odd = kInverse ? d - b : b - d;
    const Complex<Real> quarter_turn{odd.im, -odd.re};
    return {(a + c) + (b + d), (a - c) + quarter_turn, (a + c) - (b + d), (a - c) - quarter_turn};
  }

  TOMOBATCH_PORTABLE Quartet turned(Complex<Real> turn) const {
    return {a, b * turn, c * (turn * turn), d * (turn * turn * turn)};
  }

  /// `turn` is exp(-2 pi i place / (4 stride)), for the first point's place in its run.
  template <bool kInverse>
  TOMOBATCH_PORTABLE Quartet butterfly(Complex<Real> turn) const {
    return kInverse ? turned({turn.re, -turn.im}).template mixed<true>() : mixed<false>().turned(turn);
  }
};

}  // namespace tomobatch::fourier
