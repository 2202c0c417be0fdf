#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <iterator>

#include "weft/serialization/arrays/npy.h"
#include "weft/serialization/atomic_file.h"
#include "weft/serialization/mapped_file.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;

class Files : public testing::Test {
 protected:
  int64_t file_count() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  TemporaryFolder folder;
};

TEST_F(Files, AppearOnlyWhenCommitted) {
  const fs::path path = folder.write("file", "old");
  const std::string large(200'000, 'x');
  AtomicFile(path).write(large);
  EXPECT_EQ(file_count(), 1);

  AtomicFile file(path);
  for (const std::string& part : {"a"s, large, "b"s}) file.write(part);
  EXPECT_EQ(contents_of(path), "old");
  file.commit();
  EXPECT_EQ(contents_of(path), "a" + large + "b");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, AWriteThatRunsOutOfRoomLeavesTheOldFile) {
  const fs::path path = folder.write("file", "old");
  rlimit before = {};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small = {1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::string error = error_of([&] { write_file(path, std::string(2000, 'x')); });
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(error, text("cannot write {}: File too large", path));
  EXPECT_EQ(contents_of(path), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, ReplacingKeepsLinksAndPermissions) {
  const fs::path path = folder.write("file", "old");
  const fs::perms chosen = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read;
  fs::permissions(path, chosen);
  fs::create_symlink("file", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(contents_of(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), chosen);
}

TEST_F(Files, WhatIsNotAFileIsRefused) {
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_ERROR(write_file(folder / "missing/file", ""), "there is no folder");
  EXPECT_ERROR(write_file(folder.path(), ""), "it is a folder");
  EXPECT_ERROR(write_file(folder / "pipe", ""), "not a regular file");
  EXPECT_ERROR(MappedFile(folder / "missing"), "missing: No such file");
  EXPECT_ERROR(MappedFile(folder.path()), "it is a folder");
  EXPECT_ERROR(MappedFile(folder / "pipe"), "not a regular file");
}

class Npy : public Files {
 protected:
  fs::path file(const std::string& dictionary, const std::string& elements, char version = 1) const {
    std::string length(version == 1 ? 2 : 4, '\0');
    length[0] = static_cast<char>(dictionary.size());
    return folder.write("array.npy", "\x93NUMPY"s + version + '\0' + length + dictionary + elements);
  }

  fs::path array(std::string_view type, std::string_view shape, const std::string& elements = "") const {
    return file(text("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}\n", type, shape), elements);
  }
};

TEST_F(Npy, EveryDtypeShapeAndLayoutSurvives) {
  for (const DType dtype : all_dtypes) {
    for (const Shape& shape : {Shape{}, Shape{5}, Shape{2, 0, 3}, Shape{2, 3, 4}, Shape(max_rank, 1)}) {
      const Tensor saved = random_tensor(dtype, shape, 0, dtype == boolean ? 2 : 100, 7);
      save_npy(scattered(saved), folder / "array.npy");
      for (const Tensor& loaded : {load_npy(folder / "array.npy"), map_npy(folder / "array.npy")}) {
        EXPECT_EQ(loaded.dtype(), dtype == bf16 ? f32 : dtype);
        EXPECT_EQ(loaded.shape(), shape);
        EXPECT_EQ(values_of(loaded), values_of(saved));
      }
    }
  }
}

TEST_F(Npy, WritesWhatNumPyWrites) {
  save_npy(Tensor::from<int16_t>({2}, {1, -2}), folder / "array.npy");
  const std::string dictionary = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  EXPECT_EQ(contents_of(folder / "array.npy"),
            text("\x93NUMPY\1{}v{}{:117}\n\1{}\xfe\xff", '\0', '\0', dictionary, '\0'));
}

TEST_F(Npy, LoadingCopiesAndMappingOutlivesTheFile) {
  save_npy(counting(f32, {3}), folder / "array.npy");
  const Tensor mapped = map_npy(folder / "array.npy");
  load_npy(folder / "array.npy").data<float>()[0] = 9;
  save_npy(Tensor(), folder / "array.npy");
  EXPECT_TRUE(mapped.is_read_only());
  EXPECT_THAT(values_of(mapped), ElementsAre(0, 1, 2));
}

TEST_F(Npy, ReadsEachVersionByteOrderAndAxisOrder) {
  for (const char version : {1, 2, 3}) {
    const fs::path path =
        file("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}", "\0\1\0\4\0\2\0\5\1\0\xff\xfe"s, version);
    for (const Tensor& loaded : {load_npy(path), map_npy(path)}) {
      EXPECT_TRUE(loaded.is_dense());
      EXPECT_THAT(loaded.shape(), ElementsAre(2, 3));
      EXPECT_THAT(values_of(loaded), ElementsAre(1, 2, 256, 4, 5, -2));
    }
  }
  EXPECT_EQ(load_npy(array("'>f8'", "()", "\xbf\xf8\0\0\0\0\0\0"s)).item(), -1.5);
}

TEST_F(Npy, ReadsHeadersOfOtherWritersAtAnyAlignment) {
  for (const std::string padding : {"", " ", "  ", " \r\n"}) {
    const Tensor mapped =
        map_npy(file(R"({"shape":(1L,1L,),"fortran_order":False,"descr":"=u4"})" + padding, "\7\0\0\0"s));
    EXPECT_EQ(mapped.item(), 7);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(mapped.bytes()) % 4, 0U);
  }
}

TEST_F(Npy, BadFilesAreRefusedWithTheCause) {
  EXPECT_ERROR(load_npy(folder.write("a.csv", "1,2,3\n")), "a.csv: it is not a .npy file");
  EXPECT_ERROR(load_npy(folder.write("a.npz", "PK\3\4....")), "zip archive");
  EXPECT_ERROR(load_npy(file("{}", "", 4)), "version 4.0");
  EXPECT_ERROR(load_npy(file("{'shape': ()}", "")), "but has only [shape]");
  EXPECT_ERROR(load_npy(file("{'order': 'C'}", "")), "unknown key \"order\"");
  EXPECT_ERROR(load_npy(array("'<c8'", "(0,)")), "element type \"<c8\"");
  EXPECT_ERROR(load_npy(array("'|O'", "(0,)")), "element type \"|O\"");
  EXPECT_ERROR(load_npy(array("[('a', '<f4')]", "(0,)")), "records");
  EXPECT_ERROR(load_npy(array("'<f4'", "(-1,)")), "expected a size");
  EXPECT_ERROR(load_npy(array("'<f4'", "(99999999999999999999,)")), "expected a size");
  EXPECT_ERROR(load_npy(array("'<f4'", "(4294967296, 4294967296)")), "array.npy: ");
  EXPECT_ERROR(load_npy(array("'<f8'", "(1000000000000,)")), "cut short");
  EXPECT_ERROR(load_npy(array("'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)")), "limit of 16");
  EXPECT_ERROR(load_npy(array("'|u1'", "(1,)", "abc")), "2 bytes follow");
  EXPECT_ERROR(load_npy(array("'|b1'", "(1,)", "\2")), "neither 0 nor 1");
}

TEST_F(Npy, EveryTruncationIsRefusedAndNoBitFlipChangesTheSize) {
  save_npy(counting(f32, {2, 3}), folder / "array.npy");
  const std::string whole = contents_of(folder / "array.npy");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(load_npy(folder.write("cut.npy", whole.substr(0, size))), "cut.npy: it is cut short");
  }
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
    try {
      EXPECT_EQ(load_npy(folder.write("flipped.npy", flipped)).byte_size(), 24U);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("flipped.npy: "));
    }
  }
}

}  // namespace
}  // namespace weft::test
