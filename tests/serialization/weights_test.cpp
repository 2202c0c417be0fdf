// safetensors, .npz, loading by name, and DLPack.

#include "weft/serialization/arrays/weights.h"

#include <dlpack/dlpack.h>

#include <array>

#include "weft/graph/layers/standard.h"
#include "weft/graph/leaves.h"
#include "weft/serialization/arrays/dlpack.h"
#include "weft/serialization/model_file.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string safetensors(const std::string& header, const std::string& elements) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + elements;
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

// np.savez_compressed(path, a=np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)))
const std::string numpy_archive = from_hex(
    "504b03042d000000080000002100e11efaa8ffffffffffffffff05001400612e6e7079010010008c0000000000000051000000000000009b"
    "ec17ea1b10c9c850c650ad9e925a9c5ca46ea5a06e9769a4aea3a09e965f54529498179f5f94920a120f292a4d050a17672416a402b91a46"
    "3a0ac69a3a0ab50ae4032e06060666064606160626065600504b01022d032d000000080000002100e11efaa8510000008c00000005000000"
    "0000000000000000800100000000612e6e7079504b0506000000000100010033000000880000000000");

class Weights : public testing::Test {
 protected:
  TemporaryFolder folder;
};

TEST_F(Weights, KeepEveryDtypeAndShapeInBothFormats) {
  NamedTensors tensors = {{"scalar", Tensor::scalar(2.5)}, {"größe/empty", Tensor::zeros(f32, {0, 3})}};
  for (const DType dtype : all_dtypes)
    tensors.emplace(to_string(dtype), scattered(random_tensor(dtype, {3, 5}, 0, 2, 1)));
  for (const std::string name : {"w.safetensors", "w.npz"}) {
    save_tensors(tensors, folder / name);
    const NamedTensors loaded = load_tensors(folder / name);
    ASSERT_EQ(loaded.size(), tensors.size());
    for (const auto& [key, tensor] : tensors) {
      EXPECT_TRUE(is_close(loaded.at(key), key == "bfloat16" && name == "w.npz" ? tensor.cast(f32) : tensor)) << key;
    }
    const std::string bytes = contents_of(folder / name);
    save_tensors(loaded, folder / name);
    EXPECT_EQ(contents_of(folder / name), bytes);
    save_tensors({}, folder / name);
    EXPECT_TRUE(load_tensors(folder / name).empty());
  }
}

TEST_F(Weights, ReadWhatOtherLibrariesWrite) {
  const Tensor a = load_tensors(folder.write("a.npz", numpy_archive)).at("a");
  EXPECT_TRUE(is_close(a, counting(i16, {2, 3})));

  const Model model = load_model(
      folder.write("weights.bin",
                   safetensors(R"({"__metadata__":{"format":"pt"},"b":{"dtype":"U8","shape":[],"data_offsets":[0,1]},)"
                               R"("a":{"dtype":"BF16","shape":[2],"data_offsets":[1,5]}})",
                               "\x07\x80\x3f\x00\xc0"s)));
  EXPECT_EQ(model.metadata, (Metadata{{"format", "pt"}}));
  EXPECT_THAT(values_of(weights_of(model.function).at("a")), ElementsAre(1, -2));
  EXPECT_EQ(weights_of(model.function).at("b").item(), 7);
}

TEST_F(Weights, RefuseInconsistentFiles) {
  const auto with_entry = [&](const std::string& entry, const std::string& elements) {
    return error_of([&] { load_tensors(folder.write("w", safetensors(R"({"a":{)" + entry + "}}", elements))); });
  };
  EXPECT_THAT(with_entry(R"("dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1])", "x"), HasSubstr("F8_E4M3"));
  EXPECT_THAT(with_entry(R"("dtype":"U8","shape":[2],"data_offsets":[0,1])", "x"), HasSubstr("does not fill"));
  EXPECT_THAT(with_entry(R"("dtype":"U8","shape":[-1],"data_offsets":[0,1])", "x"), HasSubstr("not a list of sizes"));
  EXPECT_THAT(with_entry(R"("dtype":"U8","shape":[1],"data_offsets":[1,2])", "xy"), HasSubstr("leave a gap"));
  EXPECT_THAT(with_entry(R"("dtype":"U8","shape":[1],"data_offsets":[0,1])", "xy"), HasSubstr("1 bytes follow"));
  EXPECT_THAT(with_entry(R"("dtype":"U8","shape":[9999999999],"data_offsets":[0,9999999999])", "x"),
              HasSubstr("cut short"));
  EXPECT_THAT(with_entry("oops", ""), HasSubstr("not valid JSON"));

  for (const char* name : {"w.safetensors", "w.npz"}) {
    save_tensors({{"a", counting(f32, {4})}}, folder / name);
    const std::string bytes = contents_of(folder / name);
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_ERROR(load_tensors(folder.write("cut", bytes.substr(0, size))), "cannot read");
    }
  }
  std::string damaged = contents_of(folder / "w.npz");
  damaged[damaged.find("\x80\x3f")] = 0;
  EXPECT_ERROR(load_tensors(folder.write("damaged", damaged)), "a.npy: it is damaged");
}

TEST_F(Weights, LoadByNameWithAReport) {
  const Variable x = input("x", {f32, {"batch", 2}});
  const Function model({x}, {sequential({dense(3), dense(1)})(x)});
  const Tensor untouched = model.find("1.weight").value();
  const WeightsReport report = load_weights(model, {{"0.weight", counting(f16, {2, 3})},
                                                    {"0.bias", counting(i64, {3})},
                                                    {"1.weight", counting(f32, {1, 3})},
                                                    {"extra", Tensor()}});
  EXPECT_TRUE(is_close(model.find("0.weight").value(), counting(f32, {2, 3})));
  EXPECT_TRUE(is_close(model.find("1.weight").value(), untouched));
  EXPECT_FALSE(report.is_complete());
  EXPECT_EQ(to_string(report),
            "loaded 1 of 4 Parameters\n1 missing from the weights:\n  1.bias\n2 mismatched:\n"
            "  0.bias: the model has float32[3], the weights int64[3]\n"
            "  1.weight: the model has float32[3, 1], the weights float32[1, 3]\n1 unused by the model:\n  extra");

  save(model, folder / "model.safetensors");
  const Function other({x}, {sequential({dense(3), dense(1)})(x)});
  EXPECT_TRUE(load_weights(other, load_tensors(folder / "model.safetensors")).is_complete());
  EXPECT_TRUE(is_close(other.find("1.weight").value(), untouched));
  EXPECT_ERROR(save(Function({x}, {dense(1)(dense(3)(x))}), folder / "twice.npz"), "several Parameters named");
}

TEST(DLPack, LendsMemoryUntilTheDeleterRuns) {
  for (const DType dtype : all_dtypes) {
    const Tensor tensor = scattered(random_tensor(dtype, {2, 3}, 0, 2, 1)).alias(dtype == f32);
    const auto owners = tensor.storage().use_count();
    {
      const Tensor view = from_dlpack(to_dlpack(tensor));
      EXPECT_EQ(view.bytes(), tensor.bytes());
      EXPECT_EQ(view.layout(), tensor.layout());
      EXPECT_EQ(view.is_read_only(), dtype == f32);
      EXPECT_EQ(tensor.storage().use_count(), owners + 1);
    }
    EXPECT_EQ(tensor.storage().use_count(), owners);
  }
  DLManagedTensorVersioned* const lent = to_dlpack(Tensor::zeros(bf16, {5}));
  EXPECT_EQ(text("{} {}", lent->dl_tensor.dtype.code, lent->dl_tensor.dtype.bits), text("{} 16", int{kDLBfloat}));
  lent->deleter(lent);
  EXPECT_ERROR(to_dlpack(Tensor::zeros(f32, {2, 2}).to_sparse()), "sparse");
}

TEST(DLPack, TakesOverAForeignTensorEvenIfItIsRefused) {
  std::array<int32_t, 3> elements = {1, 2, 3};
  int64_t size = 2;
  int deleted = 0;
  DLManagedTensor foreign = {{elements.data(), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &size, nullptr, sizeof(int32_t)},
                             &deleted,
                             [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  from_dlpack(&foreign).data<int32_t>()[1] = 9;
  EXPECT_THAT(elements, ElementsAre(1, 2, 9));
  foreign.dl_tensor.dtype.code = kDLComplex;
  EXPECT_ERROR(from_dlpack(&foreign), "no dtype");
  EXPECT_EQ(deleted, 2);
}

}  // namespace
}  // namespace weft::test
