find_package(nlohmann_json CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

weft_add_layer(training FOLDERS readers config runs
               LINK nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB
                    PNG::PNG protobuf::libprotobuf absl::crc32c absl::strings ${CMAKE_DL_LIBS})
