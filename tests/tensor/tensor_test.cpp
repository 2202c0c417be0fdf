#include "weft/tensor/tensor.h"

#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "weft/tensor/storage.h"
#include "weft/tensor/value.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Tensor, HoldsEveryDTypeAtEveryRank) {
  for (const DType dtype : all_dtypes) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{3, 0, 2}, Shape{2, 3}, Shape(max_rank, 1)}) {
      const Tensor x = Tensor::full(dtype, shape, 1).clone();
      EXPECT_EQ(x.byte_size(), element_count(shape) * size_of(dtype));
      EXPECT_EQ(values_of(x), std::vector<double>(element_count(shape), 1));
      EXPECT_EQ(reinterpret_cast<uintptr_t>(x.bytes()) % 64, 0);
    }
  }
  EXPECT_THAT(Tensor().clone().shape(), ElementsAre(0));
  EXPECT_EQ(Tensor::scalar<int16_t>(-7).item(), -7);
}

TEST(Tensor, ListsBooleans) { EXPECT_EQ(Tensor::full(boolean, {3}, 1).to_vector<bool>(), std::vector<bool>(3, true)); }

TEST(Tensor, RefusesWhatCannotBeAllocated) {
  EXPECT_ERROR(Tensor::empty(f32, {int64_t{1} << 50}), "cannot allocate 4503599627370496 bytes");
  EXPECT_ERROR(Tensor::empty(f64, {int64_t{1} << 62}), "overflows");
  EXPECT_ERROR(Tensor::empty(f32, {2, -3}), "negative");
}

TEST(Tensor, AlignsLargeBlocksForHugePages) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(Tensor::empty(u8, {5 << 20}).bytes()) % (2 << 20), 0);
}

TEST(Tensor, ChecksAccess) {
  const Tensor x = counting(f32, {2, 3});
  EXPECT_ERROR(x.data<double>(), "a float32 tensor as float64");
  EXPECT_ERROR(x.item(), "float32[2, 3]");
  EXPECT_ERROR(Tensor::from<float>({2, 2}, {1, 2, 3}), "holds 4 elements, but 3");
  EXPECT_ERROR(x.copy_from(counting(f32, {3, 2})), "float32[3, 2] into float32[2, 3]");
  EXPECT_ERROR(x.copy_from(counting(i32, {2, 3})), "int32[2, 3] into float32[2, 3]");
}

TEST(Tensor, ReadOnlyPassesToViewsButNotToClones) {
  const Tensor x = counting(f32, {2, 3});
  const Tensor locked = x.alias(true);
  for (const Tensor& view : {locked.alias(), locked.slice(0, 0, 1), locked.transpose({1, 0}), locked.reshape({6}),
                             x.broadcast({2, 3}), x.clone(Device::cpu(), true)}) {
    EXPECT_ERROR(view.data<float>(), "read-only");
    EXPECT_ERROR(view.mutable_bytes(), "read-only");
    EXPECT_ERROR(view.copy_from(view.clone()), "read-only");
  }
  locked.clone().data<float>()[0] = 5;
  x.data<float>()[1] = 9;
  EXPECT_THAT(values_of(locked), ElementsAre(0, 9, 2, 3, 4, 5));
}

TEST(Tensor, WrapsTheCallersMemory) {
  std::array<int32_t, 4> memory = {1, 2, 3, 4};
  const int64_t allocations = Storage::allocation_count();
  Tensor::wrap(memory.data(), {2, 2}).slice(1, 1, 2).copy_from(Tensor::wrap(memory.data(), {1}).broadcast({2, 1}));
  EXPECT_EQ(Storage::allocation_count(), allocations);
  EXPECT_THAT(memory, ElementsAre(1, 1, 3, 1));
  EXPECT_TRUE(Tensor::wrap(std::as_const(memory).data(), {4}).is_read_only());

  const auto wrap = [](const void* data, const Layout& layout) { Tensor::wrap(data, layout, {}, true); };
  EXPECT_ERROR(wrap(nullptr, {i32, {1}, {1}}), "null");
  EXPECT_ERROR(wrap(memory.data(), {i32, {2, 2}, {1}}), "differ in rank");
  EXPECT_ERROR(wrap(memory.data(), {i32, {3}, {int64_t{1} << 61}}), "overflow");
  EXPECT_ERROR(wrap(reinterpret_cast<const char*>(memory.data()) + 1, {i32, {1}, {1}}), "not aligned to 4 bytes");
}

TEST(Tensor, HoldsTheOwnerWhileAViewLives) {
  auto owner = std::make_shared<float>(3);
  const std::weak_ptr<float> watcher = owner;
  Tensor view = Tensor::wrap(owner.get(), {f32, {}, {}}, {}, true, owner).reshape({1});
  owner.reset();
  EXPECT_FALSE(watcher.expired());
  view = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Views, RearrangeWithoutCopying) {
  const Tensor x = counting(i16, {2, 3});
  EXPECT_THAT(values_of(x.transpose({1, 0})), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(values_of(x.slice(1, 1, 3).slice(0, 1, 2).reshape({2})), ElementsAre(4, 5));
  EXPECT_THAT(values_of(x.slice(1, 2, 3).broadcast({2, 2, 2})), ElementsAre(2, 2, 5, 5, 2, 2, 5, 5));
  EXPECT_EQ(x.slice(0, 2, 2).size(), 0);
  EXPECT_EQ(x.dense().to(Device::cpu()).storage(), x.storage());
  EXPECT_NE(x.cast(i16).storage(), x.storage());
}

TEST(Views, CheckTheirArguments) {
  const Tensor x = counting(f32, {2, 3});
  EXPECT_ERROR(x.slice(2, 0, 1), "axis 2 of shape [2, 3]");
  EXPECT_ERROR(x.slice(1, 2, 4), "[2, 4)");
  EXPECT_ERROR(x.slice(1, 2, 1), "[2, 1)");
  EXPECT_ERROR(x.transpose({0, 0}), "not a permutation");
  EXPECT_ERROR(x.transpose({0}), "not a permutation");
  EXPECT_ERROR(x.broadcast({3}), "cannot broadcast");
  EXPECT_ERROR(x.broadcast({4, 3}), "cannot broadcast");
  EXPECT_ERROR(x.reshape({7}), "element counts differ");
  EXPECT_ERROR(x.transpose({1, 0}).reshape({6}), "dense()");
}

// A layout of `shape` inside `capacity` elements, with its axes in any order and direction, and with gaps.
struct Placement {
  Placement(const Shape& shape, std::mt19937& random) : strides(shape.size()) {
    std::vector<size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    for (size_t i = order.size(); i-- > 0;) {
      const size_t axis = order[i];
      capacity += random() % 4 == 0 ? 1 : 0;
      const bool flips = random() % 5 == 0;
      strides[axis] = flips ? -capacity : capacity;
      if (flips) start += (shape[axis] - 1) * capacity;
      capacity *= shape[axis];
    }
  }

  Tensor view(const Tensor& block, const Shape& shape) const {
    return Tensor::wrap(block.slice(0, start, start + 1).address(), {block.dtype(), shape, strides}, block.device(),
                        false);
  }

  int64_t offset(const Shape& shape, int64_t index) const {
    int64_t result = start;
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) result += index % shape[axis] * strides[axis];
    return result;
  }

  Strides strides;
  int64_t start = 0;
  int64_t capacity = 1;
};

// With one device twice, half of the copies are within one block.
void expect_random_copies(Device target_device, Device source_device) {
  std::mt19937 random(1);
  for (uint64_t trial = 0; trial < 300; ++trial) {
    Shape shape(random() % 5);
    for (int64_t& size : shape) size = 1 + static_cast<int64_t>(random() % (shape.size() <= 2 ? 70 : 5));
    const Placement to(shape, random);
    const Placement from(shape, random);
    const DType dtype = std::array{u8, i16, f32, f64}.at(trial % 4);
    const Shape capacity = {std::max(to.capacity, from.capacity)};
    const Tensor target = random_tensor(dtype, capacity, 0, 250, trial).to(target_device);
    const bool overlaps = target_device == source_device && random() % 2 == 0;
    const Tensor source = overlaps ? target : random_tensor(dtype, capacity, 0, 250, ~trial).to(source_device);

    std::vector<double> expected = values_of(target);
    const std::vector<double> given = values_of(source);
    for (int64_t i = 0, count = element_count(shape); i < count; ++i)
      expected[to.offset(shape, i)] = given[from.offset(shape, i)];
    to.view(target, shape).copy_from(from.view(source, shape));
    ASSERT_EQ(values_of(target), expected) << "trial " << trial;
  }
}

TEST(Copies, FollowAnyStridesAndOverlap) { expect_random_copies(Device::cpu(), Device::cpu()); }

TEST(Copies, ShiftWithinOneTensor) {
  const Tensor x = counting(i32, {5});
  x.slice(0, 1, 5).copy_from(x.slice(0, 0, 4));
  x.copy_from(x);
  EXPECT_THAT(values_of(x), ElementsAre(0, 0, 1, 2, 3));
}

// A device whose memory holds every byte inverted, so that touching it without the driver gives wrong numbers.
class InvertingDriver final : public Driver {
 public:
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return host().allocate(bytes); }
  void copy(std::byte* target, Device to, const std::byte* source, Device from, size_t bytes) override {
    EXPECT_TRUE(to.is_cpu() || from.is_cpu() || to == from);
    std::memcpy(target, source, bytes);
    if (to != from) invert(target, bytes);
  }
  void fill(std::byte* target, DType dtype, int64_t count, const Fill& fill) override {
    host().fill(target, dtype, count, fill);
    invert(target, count * size_of(dtype));
  }
  std::shared_ptr<Event> record() override { return nullptr; }

 private:
  static Driver& host() { return driver_of(Device::cpu()); }
  static void invert(std::byte* bytes, size_t count) {
    for (size_t i = 0; i < count; ++i) bytes[i] = ~bytes[i];
  }
};

class OtherDevice : public testing::Test {
  void SetUp() override {
    set_driver_source([](Device) -> Driver& {
      static InvertingDriver driver;
      return driver;
    });
  }
  void TearDown() override { set_driver_source(nullptr); }
};

TEST_F(OtherDevice, CopiesFollowAnyStridesAndOverlap) {
  expect_random_copies(Device::cuda(), Device::cpu());
  expect_random_copies(Device::cpu(), Device::cuda());
  expect_random_copies(Device::cuda(), Device::cuda());
  expect_random_copies(Device::cuda(1), Device::cuda(0));
}

TEST_F(OtherDevice, TensorsStayThereAndReadAsOnTheHost) {
  const Tensor x = Tensor::full(f32, {2, 3}, 1.5, Device::cuda());
  for (const Tensor& copy : {x.clone(), x.cast(f64), x.transpose({1, 0}).dense(), x.broadcast({2, 2, 3}).dense()}) {
    EXPECT_EQ(copy.device(), Device::cuda());
    EXPECT_THAT(values_of(copy), Each(1.5));
  }
  EXPECT_EQ(x.slice(0, 1, 2).slice(1, 1, 2).item(), 1.5);
  EXPECT_EQ(to_string(x), to_string(x.to(Device::cpu())));
}

TEST(Tensor, ReadingWaitsForPendingWrites) {
  struct FailedWrite : Event {
    void wait() override { throw Error("the write failed"); }
  };
  const Tensor x = counting(f32, {3});
  x.storage()->set_pending(std::make_shared<FailedWrite>());
  EXPECT_ERROR(x.slice(0, 1, 2).data<const float>(), "the write failed");
  EXPECT_ERROR(x.clone(), "the write failed");
  EXPECT_ERROR(x.cast(f64), "the write failed");
  x.storage()->set_pending(nullptr);
  EXPECT_THAT(values_of(x), ElementsAre(0, 1, 2));
}

TEST(Tensor, PrintsWithLongAxesElided) {
  EXPECT_EQ(to_string(Tensor::scalar(0.1F)), "float32[] 0.1");
  EXPECT_EQ(to_string(counting(boolean, {2})), "bool[2] [false, true]");
  EXPECT_EQ(to_string(counting(i8, {2, 2})), "int8[2, 2]\n[[0, 1],\n [2, 3]]");
  EXPECT_EQ(to_string(counting(f16, {100})), "float16[100] [0, 1, 2, ..., 97, 98, 99]");
  EXPECT_EQ(to_string(Tensor::empty(u8, {3, 0})), "uint8[3, 0] []");
}

TEST(Value, SharesPackedSequences) {
  const Tensor tokens = counting(f32, {5, 2});
  const Tensor offsets = Tensor::from<int64_t>({4}, {0, 2, 2, 5});
  const Value value = Value::packed(tokens, offsets);
  EXPECT_TRUE(value.is_sequence());
  EXPECT_EQ(value.data().storage(), tokens.storage());
  EXPECT_EQ(value.offsets().storage(), offsets.storage());
  EXPECT_FALSE(Value(tokens).is_sequence());
  EXPECT_ERROR(Value(tokens).offsets(), "plain tensor");
}

TEST(Value, ChecksOffsets) {
  const auto pack = [](const std::vector<int64_t>& offsets) {
    Value::packed(counting(f32, {5}), Tensor::from({std::ssize(offsets)}, offsets));
  };
  EXPECT_ERROR(pack({}), "int64[batch + 1]");
  EXPECT_ERROR(pack({1, 5}), "start at 0");
  EXPECT_ERROR(pack({0, 3, 2, 5}), "offset 2 is 2, after 3");
  EXPECT_ERROR(pack({0, 4}), "token count, 5, but end at 4");
  EXPECT_ERROR(Value::packed(counting(f32, {1}), counting(i32, {2})), "int32[2]");
  EXPECT_ERROR(Value::packed(counting(f32, {}), counting(i64, {2})), "scalar");
}

}  // namespace
}  // namespace weft::test
