// Tensors on the GPU.

#include <cuda.h>

#include "weft/graph/initializer.h"
#include "weft/kernels/cuda_streams.h"
#include "weft/tests/cuda/fixture.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

// The tests link no driver, so that they start without one.
#define QUOTED(name) #name
#define DRIVER(function) \
  reinterpret_cast<decltype(&function)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), QUOTED(function)))

namespace weft::test {
namespace {

using GpuTensors = OnGpu;

TEST_F(GpuTensors, CopyInEveryDirection) {
  for (const int64_t count : {0, 1, 1000, 700'001}) {
    const Tensor host = random_tensor(f32, {count}, -1, 1, count);
    EXPECT_TRUE(is_close(host.to(gpu).clone().to(Device::cpu()), host));
  }
}

TEST_F(GpuTensors, LeaveTheHostsMemoryFreeAfterAnUpload) {
  // More than the staging ring holds, with no wait between.
  constexpr int64_t count = 3'000'001;
  const Tensor host = Tensor::empty(i32, {count});
  std::vector<Tensor> uploads;
  for (int i = 0; i < 5; ++i) {
    std::fill_n(host.data<int32_t>(), count, i);
    uploads.push_back(host.to(gpu));
  }
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(uploads[i].to_vector<int32_t>() == std::vector<int32_t>(count, i)) << i;
}

TEST_F(GpuTensors, StartWithTheNumbersOfTheCpu) {
  for (const Initializer& recipe :
       {init::constant(3), init::uniform(-5, 9), init::normal(), init::truncated_normal(1, 2)}) {
    for (const DType dtype : {f32, f64, f16, bf16}) {
      const Tolerance tolerance = {.relative = dtype == f64 ? 1e-14 : 0, .absolute = dtype == f64 ? 1e-14 : 0};
      EXPECT_TRUE(is_close(recipe.make(dtype, {37, 29}, 5, gpu), recipe.make(dtype, {37, 29}, 5), tolerance))
          << recipe.kind << " in " << to_string(dtype);
    }
  }
}

TEST_F(GpuTensors, SayWhatWasAskedAndHeldWhenMemoryRunsOut) {
  const Tensor held = Tensor::empty(u8, {1'000'000}, gpu);
  EXPECT_THAT(error_of([] { Tensor::empty(u8, {int64_t{1} << 42}, gpu); }),
              testing::ContainsRegex("out of memory on cuda.*asked for 4398046511104 bytes while holding [0-9]{7}"));
  EXPECT_EQ(Tensor::full(f32, {}, 2, gpu).item(), 2);
}

TEST_F(GpuTensors, NameADeviceThatIsNotThere) {
  EXPECT_ERROR(Tensor::empty(f32, {1}, Device::cuda(99)), "no GPU cuda:99");
}

// A stream of the caller's, in the GPU's primary context.
class CallersStream {
 public:
  CallersStream() {
    CUcontext context = nullptr;
    EXPECT_EQ(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuCtxPushCurrent)(context), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  }
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;
  ~CallersStream() { DRIVER(cuCtxPopCurrent)(nullptr); }

  CUstream get() const { return stream_; }
  CUresult fill(const Tensor& tensor, uint8_t value) const {
    return DRIVER(cuMemsetD8Async)(reinterpret_cast<CUdeviceptr>(tensor.address()), value, tensor.byte_size(), stream_);
  }

 private:
  CUstream stream_ = nullptr;
};

TEST_F(GpuTensors, ShareMemoryWithTheCallersStream) {
  const Tensor memory = Tensor::zeros(u8, {1 << 16}, gpu);
  const CallersStream stream;
  make_stream_wait(gpu, stream.get());
  ASSERT_EQ(stream.fill(memory, 7), CUDA_SUCCESS);
  wait_for_stream(gpu, stream.get());
  const Tensor wrapped = Tensor::wrap(reinterpret_cast<const uint8_t*>(memory.address()), memory.shape(), gpu);
  EXPECT_TRUE(is_close(wrapped.clone(), Tensor::full(u8, memory.shape(), 7)));
}

TEST_F(OnDouble, TwoStreamsWithNoEventBetweenThemAreCaught) {
  const Tensor memory = Tensor::empty(u8, {16}, gpu);
  const CallersStream stream;
  const char* reason = nullptr;
  DRIVER(cuGetErrorString)(stream.fill(memory, 7), &reason);
  EXPECT_THAT(reason, testing::HasSubstr("no event between them"));
}

}  // namespace
}  // namespace weft::test
