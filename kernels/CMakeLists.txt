find_package(dnnl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(OpenMP REQUIRED)

weft_add_layer(kernels FOLDERS reference cpu LINK DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS} OWN_OPTIONS)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  find_package(xbyak CONFIG REQUIRED)
  target_link_libraries(weft_kernels PRIVATE xbyak::xbyak)
endif()
# CMake finds no OpenMP library for a compiler whose path has a space, so the compiler is left to add it.
target_link_options(weft_kernels INTERFACE "SHELL:${OpenMP_CXX_FLAGS}")
# Highway builds each vector function for AVX-512, AVX2 and the architecture's baseline. The variants between them would
# multiply the build time for no gain, and the kernels need a vector length that is known when compiling.
set(unused_targets HWY_SSSE3 HWY_SSE4 HWY_AVX3_DL HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2 HWY_NEON_BF16 HWY_ALL_SVE)
list(JOIN unused_targets "|" unused_targets)
target_compile_definitions(weft_kernels PRIVATE "HWY_DISABLED_TARGETS=(${unused_targets})")
# In a precompiled header fmt's pragma leaves GCC claiming to optimize, and its intrinsics then fail to compile.
target_compile_definitions(weft_kernels PRIVATE $<$<AND:$<CONFIG:Debug>,$<CXX_COMPILER_ID:GNU>>:FMT_USE_OPTIMIZE_PRAGMA=0>)
add_subdirectory(cuda)
