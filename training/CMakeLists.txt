find_package(JPEG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_path(EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)

weft_add_layer(training FOLDERS readers images config runs
               LINK nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB
                    JPEG::JPEG PNG::PNG ${EXIF_LIBRARY} protobuf::libprotobuf absl::crc32c absl::strings ${CMAKE_DL_LIBS})
target_include_directories(weft_training SYSTEM PRIVATE "${EXIF_INCLUDE_DIR}")
