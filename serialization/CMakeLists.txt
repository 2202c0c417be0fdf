find_package(dlpack CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

weft_add_layer(serialization FOLDERS arrays cntk lowering mxnet mxnet/operators onnx onnx/export onnx/operators weft
               LINK dlpack::dlpack libzip::zip nlohmann_json::nlohmann_json ONNX::onnx_proto protobuf::libprotobuf
                    ${XXHASH_LIBRARY})

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
protobuf_generate(TARGET weft_serialization PROTOS cntk/cntk.proto weft/model.proto PROTOC_OUT_DIR "${generated}")
target_include_directories(weft_serialization SYSTEM PRIVATE "${generated}" "${XXHASH_INCLUDE_DIR}")
