find_package(GTest CONFIG REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(weft_test_support STATIC ${support_sources})
weft_configure(weft_test_support)
weft_precompile(weft_test_support test_support)
target_link_libraries(weft_test_support PUBLIC weft_internal GTest::gmock)
# Tests spend their time in the library, so optimizing them would only slow the build.
target_compile_options(weft_test_support PUBLIC -O0)

# One program for each layer: bin/tensor_test from tensor/*.cpp, and so on.
foreach(layer IN LISTS WEFT_LAYERS)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    weft_configure(${layer}_test)
    weft_precompile(${layer}_test tests gmock/gmock.h)
    target_link_libraries(${layer}_test PRIVATE weft_test_support GTest::gmock_main)
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  endif()
endforeach()

# For ThreadSanitizer: the runtime's tests that need no later layer, so that only four layers are built.
if(WEFT_THREAD_TESTS)
  add_executable(threads_test runtime/threads_test.cpp runtime/executor_test.cpp runtime/random_graph_test.cpp
                 runtime/scan_lanes_test.cpp kernels/jobs_test.cpp support/comparison.cpp support/random_graph.cpp
                 support/tensors.cpp)
  weft_configure(threads_test)
  target_compile_options(threads_test PRIVATE -O0)
  target_link_libraries(threads_test PRIVATE weft_tensor weft_graph weft_kernels weft_runtime GTest::gmock_main)
  add_test(NAME threads COMMAND threads_test --gtest_brief=1 --gtest_filter=-*100000Nodes)
  # Archer tells the sanitizer about OpenMP's forks and joins. conda-forge renames it, so that it is not always loaded.
  cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
  find_file(WEFT_ARCHER NAMES libarcher.so libarcher.so.bak HINTS "${compiler_folder}/../lib" REQUIRED)
  set_tests_properties(threads PROPERTIES ENVIRONMENT
                       "OMP_TOOL_LIBRARIES=${WEFT_ARCHER};TSAN_OPTIONS=ignore_noninstrumented_modules=1")
endif()

# The CPU kernels again, held to each instruction set in turn.
foreach(isa IN ITEMS baseline avx2 avx512)
  add_test(NAME kernels_${isa} COMMAND kernels_test --gtest_brief=1 "--gtest_filter=*Cpu*")
  set_tests_properties(kernels_${isa} PROPERTIES ENVIRONMENT "WEFT_CPU_ISA=${isa}"
                                                 SKIP_REGULAR_EXPRESSION "this machine has no ${isa}")
endforeach()

find_package(dlpack CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
target_link_libraries(serialization_test PRIVATE dlpack::dlpack ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
target_compile_definitions(serialization_test PRIVATE WEFT_SOURCE="${PROJECT_SOURCE_DIR}")

find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(training_test PRIVATE ZLIB::ZLIB)
target_link_libraries(cli_test PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE WEFT_COMMAND="$<TARGET_FILE:weft_cli>" WEFT_SOURCE="${PROJECT_SOURCE_DIR}")
set_source_files_properties(serialization/mxnet_test.cpp training/images_test.cpp
                            PROPERTIES COMPILE_DEFINITIONS WEFT_SOURCE="${PROJECT_SOURCE_DIR}")
add_dependencies(cli_test weft_cli)

find_program(WEFT_MPIRUN mpirun)
if(WEFT_MPIRUN)
  # The ranks talk through shared memory alone. Open MPI leaks, with stacks too short for a suppression.
  add_test(NAME team COMMAND ${WEFT_MPIRUN} --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm -n 3
                             -x LSAN_OPTIONS=detect_leaks=0
                             $<TARGET_FILE:training_test> --gtest_brief=1 "--gtest_filter=InTeam.*")
endif()

find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME scripts COMMAND Python3::Interpreter -B -m unittest discover "${CMAKE_CURRENT_SOURCE_DIR}/scripts")
  add_test(NAME tables COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/cli/tables_test.py")
  add_test(NAME saved_files COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/compatibility/saved_files_test.py")
  set_tests_properties(tables saved_files PROPERTIES ENVIRONMENT "WEFT_COMMAND=$<TARGET_FILE:weft_cli>")
  if(NOT WEFT_FUZZER) # AddressSanitizer reserves more address space than this test allows.
    add_test(NAME damaged_command COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/cli/damaged_test.py")
    set_tests_properties(damaged_command PROPERTIES ENVIRONMENT "WEFT_COMMAND=$<TARGET_FILE:weft_cli>")
  endif()
  add_test(NAME runs COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/cli/runs_test.py")
  set_tests_properties(runs PROPERTIES ENVIRONMENT "WEFT_COMMAND=$<TARGET_FILE:weft_cli>;WEFT_MPIRUN=${WEFT_MPIRUN}")
endif()

add_subdirectory(fuzz)
add_subdirectory(manual)
add_subdirectory(package)

if(TARGET weft_cuda)
  add_subdirectory(cuda)
endif()
