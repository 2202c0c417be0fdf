// The ZIP archives of formats.h.

#include <zip.h>

#include <memory>
#include <tuple>

#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/atomic_file.h"
#include "weft/serialization/file_errors.h"

namespace weft {
namespace {

// The most that deflate can shrink its input by.
constexpr uint64_t greatest_ratio = 1032;

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (!archive) fail("its ZIP directory is cut short or damaged: {}", zip_error_strerror(&error));
  zip_source_keep(source.get());  // The archive frees it too.
  return archive;
}

void check(bool succeeded, const Archive& archive) {
  if (!succeeded) fail("{}", zip_strerror(archive.get()));
}

MappedFile unpack(const Archive& archive, const zip_stat_t& entry) {
  if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
    fail("its compression method {} is neither stored nor deflated", entry.comp_method);
  }
  if (entry.size / (entry.comp_method == ZIP_CM_STORE ? 1 : greatest_ratio) > entry.comp_size) {
    fail("it claims {} bytes, which its {} packed bytes cannot hold", entry.size, entry.comp_size);
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(zip_fopen_index(archive.get(), entry.index, 0),
                                                                  zip_fclose);
  check(stream != nullptr, archive);
  // Asking for a byte more reaches the end, where the checksum is compared.
  const std::shared_ptr<char[]> memory = std::make_unique_for_overwrite<char[]>(entry.size + 1);
  uint64_t filled = 0;
  while (const int64_t count = zip_fread(stream.get(), memory.get() + filled, entry.size + 1 - filled)) {
    if (count < 0) fail("it is damaged: {}", zip_file_strerror(stream.get()));
    filled += static_cast<uint64_t>(count);
  }
  if (filled != entry.size) fail("it does not unpack to the {} bytes that it claims", entry.size);
  return MappedFile(entry.name, {memory, memory.get()}, entry.size);
}

// The parts must outlive the archive.
void add_entry(const Archive& archive, const ZipParts& entry) {
  constexpr uint16_t first_day_of_1980 = 0x21;  // A fixed date gives the same bytes each time.
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view part : entry.parts) {
    if (!part.empty())
      fragments.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())), part.size()});
  }
  Source source(zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0), zip_source_free);
  const int64_t index = source ? zip_file_add(archive.get(), entry.name.c_str(), source.get(), ZIP_FL_ENC_UTF_8) : -1;
  check(index >= 0, archive);
  zip_source_keep(source.get());  // The archive frees it too.
  check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0, archive);
  check(zip_file_set_dostime(archive.get(), index, 0, first_day_of_1980, 0) == 0, archive);
}

// libzip's own writing neither syncs nor follows links, so the archive is made in memory.
Source archive_of(const std::vector<ZipParts>& entries) {
  Source bytes = source_of({});
  Archive archive = open_archive(bytes, ZIP_TRUNCATE);
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const ZipParts& entry : entries) add_entry(archive, entry);
  check(zip_close(archive.get()) == 0, archive);
  std::ignore = archive.release();
  return bytes;
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06"); }

std::vector<ZipEntry> read_zip(const MappedFile& file) {
  const Source source = source_of(file.bytes());
  const Archive archive = open_archive(source, ZIP_RDONLY);
  std::vector<ZipEntry> entries;
  uint64_t bytes_left = file.bytes().size();
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    check(zip_stat_index(archive.get(), index, 0, &entry) == 0, archive);
    if (entry.comp_size > bytes_left) fail("its entries claim more bytes than it has, from \"{}\" on", entry.name);
    bytes_left -= entry.comp_size;
    if (std::string_view(entry.name).ends_with('/')) continue;
    entries.push_back({entry.name, naming_file("unpack", entry.name, [&] { return unpack(archive, entry); })});
  }
  return entries;
}

void write_zip(const std::vector<ZipParts>& entries, const std::filesystem::path& path) {
  const Source archive = naming_file("write", path, [&] { return archive_of(entries); });
  AtomicFile file(path);
  std::string block(size_t{1} << 20, '\0');
  int64_t count = zip_source_open(archive.get());
  while (count >= 0 && (count = zip_source_read(archive.get(), block.data(), block.size())) > 0) {
    file.write({block.data(), static_cast<size_t>(count)});
  }
  if (count < 0) fail("cannot write {}: {}", path, zip_error_strerror(zip_source_error(archive.get())));
  file.commit();
}

}  // namespace weft
