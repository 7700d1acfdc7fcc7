#pragma once

#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "backend/fourier.hpp"

namespace tomobatch::fourier {

/// One point of several transforms that go side by side.
template <class Real, int kLanes>
struct Points {
  Real re[kLanes];
  Real im[kLanes];

  TOMOBATCH_PORTABLE Complex<Real> get(int lane) const { return {re[lane], im[lane]}; }
  TOMOBATCH_PORTABLE void set(int lane, Complex<Real> value) { re[lane] = value.re, im[lane] = value.im; }
};

/// Transforms of one length, a power of four. The inverse does not divide by it.
template <class Real>
class HostTransform {
 public:
  explicit HostTransform(int length) : length_(length), turns_(length / 2) {
    for (int stride = 1; stride < length; stride *= 4) {
      for (int place = 0; place < stride; ++place) {
        const double angle = -0.5 * std::numbers::pi * place / stride;
        turns_[stride + place] = {static_cast<Real>(std::cos(angle)), static_cast<Real>(std::sin(angle))};
      }
    }
  }

  template <int kLanes>
  void forward(Points<Real, kLanes>* points) const {
    for (int stride = length_ / 4; stride > 0; stride /= 4) pass<false>(points, stride);
  }
  template <int kLanes>
  void inverse(Points<Real, kLanes>* points) const {
    for (int stride = 1; stride < length_; stride *= 4) pass<true>(points, stride);
  }

 private:
  template <bool kInverse, int kLanes>
  void pass(Points<Real, kLanes>* points, std::ptrdiff_t stride) const {
    for (auto* run = points; run < points + length_; run += 4 * stride) {
      for (int place = 0; place < stride; ++place) {
        const Complex<Real> turn = turns_[stride + place];
        Points<Real, kLanes>* own = run + place;
#pragma GCC ivdep
#pragma GCC unroll 1
        for (int lane = 0; lane < kLanes; ++lane) {
          const Quartet<Real> made = Quartet<Real>{own[0].get(lane), own[stride].get(lane), own[2 * stride].get(lane),
                                                   own[3 * stride].get(lane)}
                                         .template butterfly<kInverse>(turn);
          own[0].set(lane, made.a), own[stride].set(lane, made.b);
          own[2 * stride].set(lane, made.c), own[3 * stride].set(lane, made.d);
        }
      }
    }
  }

  int length_;
  std::vector<Complex<Real>> turns_;  // of each stride, from that index on
};

}  // namespace tomobatch::fourier
