find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft_cli ${sources})
weft_configure(weft_cli)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
target_compile_definitions(weft_cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_cli PRIVATE weft CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 is slow to optimize, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
