find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

weft_add_layer(training FOLDERS readers config runs
               LINK nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB)
