// The public header. tests/python checks the values that are behind it.
#include <gtest/gtest.h>

#include <tomobatch/tomobatch.hpp>

#ifdef TOMOBATCH_HAS_CUDA
#include "cuda/runtime/calls.hpp"
#endif

#include "backend_fixture.hpp"

namespace tomobatch::testing {
namespace {

class LibraryTest : public ::testing::Test {
 protected:
  RayTransform transform_{{{"angles", std::vector{0.0, 90.0}}, {"volume_size", 2}, {"detector_size", 2}}};
  std::vector<float> image_{1, 2, 3, 4};
  std::vector<float> result_ = std::vector<float>(4);
  const ConstTensor input_{image_.data(), {2, 2}};
  const Tensor output_{result_.data(), {2, 2}};

  void expect_result(const std::vector<float>& expected) const {
    for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(result_[i], expected[i], 1e-5) << i;
  }
};

TEST_F(LibraryTest, SumsAlongLinesAndSpreadsBack) {
  transform_.forward(input_, output_);
  expect_result({1 + 3, 2 + 4, 1 + 2, 3 + 4});
  transform_.transposed(input_, output_);
  expect_result({1 + 3, 2 + 3, 1 + 4, 2 + 4});
}

TEST_F(LibraryTest, TakesTensorsForFiles) {
  const std::vector<float> most{9, 0.25, 9, 9};
  const Records records =
      transform_.reconstruct("sirt", input_, output_, {{"iterations", 1}, {"max", ConstTensor{most.data(), {2, 2}}}});
  expect_result({1, 0.25, 1.25, 1.5});
  EXPECT_NEAR(records.residuals.at(0).at(0), std::sqrt(1 + 4 + 9 + 16), 1e-5);
}

TEST_F(LibraryTest, Equalizes) {
  equalize(input_, output_);
  expect_result({0.25});
  EXPECT_EQ(result_[3], 1);
}

TEST_F(LibraryTest, PassesOnWhatACallbackThrows) {
  const auto give_up = [](double /*share*/) { throw std::out_of_range("enough"); };
  EXPECT_THROW(transform_.reconstruct("sirt", input_, output_, {}, give_up), std::out_of_range);
  EXPECT_EQ(transform_.reconstruct("sirt", input_, output_, {{"iterations", 3}}).residuals.at(0).size(), 4);
}

TEST_F(LibraryTest, RefusesMistakes) {
  const auto solve = [&](const char* solver, const Options& options) {
    transform_.reconstruct(solver, input_, output_, options);
  };
  EXPECT_THROW(transform_.forward({image_.data(), {4}}, output_), std::invalid_argument);
  EXPECT_THROW(transform_.forward(input_, {result_.data(), {1, 2, 2}}), std::invalid_argument);
  EXPECT_THROW(transform_.forward(output_, output_), std::invalid_argument);
  EXPECT_THROW(transform_.transposed({nullptr, {2, 2}}, output_), std::invalid_argument);
  EXPECT_THROW(solve("equalize", {}), std::invalid_argument);
  EXPECT_THROW(solve("art", {}), std::invalid_argument);
  EXPECT_THROW(solve("sirt", {{"iteration", 5}}), std::invalid_argument);
  EXPECT_THROW(solve("sirt", {{"iterations", input_}}), std::invalid_argument);
  EXPECT_THROW(solve("sirt", {{"min", std::vector{1.0, 2.0}}}), std::invalid_argument);
  EXPECT_THROW(solve("sirt", {{"initial", ConstTensor{image_.data(), {1, 4}}}}), std::invalid_argument);
  EXPECT_THROW(equalize(input_, output_, {{"method", "match"}, {"reference_mask", input_}}), std::invalid_argument);
  EXPECT_THROW(RayTransform({{"volume_size", 2}}), std::invalid_argument);
  EXPECT_THROW(RayTransform({{"beam", "cone"}, {"vectors", input_}, {"volume_size", 2}}), std::invalid_argument);
}

#ifdef TOMOBATCH_HAS_CUDA
class LibraryOnACard : public OnEachBackend {};

TEST_P(LibraryOnACard, ChainsCallsOnTheCallersMemoryAndStream) {
  cudaStream_t stream = nullptr;
  gpu::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  const Resources card{.gpu = 0, .stream = stream};
  RayTransform transform({{"angles", std::vector{0.0, 90.0}}, {"volume_size", 2}, {"detector_size", 2}}, card);
  std::vector<Vector> slices(5, Vector(4));
  slices[0] = {1, 2, 3, 4};
  const Slab all = upload(slices, {2, 2, 1});
  device().synchronize();
  const auto from = [&](Index slice) { return ConstTensor{all.values + 4 * slice, {2, 2}}; };
  const auto to = [&](Index slice) { return Tensor{all.values + 4 * slice, {2, 2}}; };

  transform.forward(from(0), to(1));
  transform.transposed(from(1), to(2));
  transform.reconstruct("sirt", from(1), to(3), {{"iterations", 30}});
  equalize(from(0), to(4), {}, card);
  gpu::check(cudaStreamSynchronize(stream), "finish");
  gpu::check(cudaStreamDestroy(stream), "free the stream");

  const std::vector<Vector> got = download(all);
  // Of 256 bins from 1 to 4, the value 2 lies a sixth of one below the centre of its own.
  const std::vector<Vector> expected{
      {1, 2, 3, 4}, {4, 6, 3, 7}, {7, 9, 11, 13}, {1, 2, 3, 4}, {0.25, 11.0 / 24, 0.75, 1}};
  for (std::size_t i = 0; i < 20; ++i) EXPECT_NEAR(got[i / 4][i % 4], expected[i / 4][i % 4], 0.01) << i;
}

INSTANTIATE_TEST_SUITE_P(, LibraryOnACard, ::testing::Values(Backend::gpu), backend_name);
#endif

}  // namespace
}  // namespace tomobatch::testing
