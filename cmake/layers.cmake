# Each layer is an object library, and libweft is their sum.
set(WEFT_LAYERS tensor graph kernels runtime serialization training models)

# Headers sit beside their sources but are included as "weft/LAYER/NAME.h", through these links.
set(WEFT_INCLUDE_DIR "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${WEFT_INCLUDE_DIR}/weft")
foreach(entry IN LISTS WEFT_LAYERS ITEMS cli tests weft.h)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${entry}" "${WEFT_INCLUDE_DIR}/weft/${entry}" SYMBOLIC)
endforeach()

# Gives a target of this project its include path and warnings.
function(weft_configure target)
  target_include_directories(${target} PRIVATE "${WEFT_INCLUDE_DIR}")
  # Options are aggregates filled by designated initializers, which leave fields out on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -fno-semantic-interposition $<$<BOOL:${WEFT_WERROR}>:-Werror>)
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads)
endfunction()

# weft_precompile(TARGET GROUP [header...]) parses the common headers once for all of GROUP, whose targets must have the
# same compiler options. Units still include what they use.
function(weft_precompile target group)
  get_property(first GLOBAL PROPERTY WEFT_PRECOMPILED_${group})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
    return()
  endif()
  set_property(GLOBAL PROPERTY WEFT_PRECOMPILED_${group} ${target})
  set(headers algorithm array cmath filesystem functional map memory mutex numeric optional ranges set span string
              unordered_map unordered_set variant vector fmt/base.h ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${headers})
  # The compiled form differs at each build, so ccache knows it by this file.
  file(CONFIGURE OUTPUT "CMakeFiles/${target}.dir/cmake_pch.hxx.gch.sum"
       CONTENT "@headers@ @fmt_VERSION@ @GTest_VERSION@")
endfunction()

# weft_add_layer(NAME [FOLDERS sub...] [LINK library...] [OWN_OPTIONS]) builds the sources of the current folder and of
# FOLDERS. OWN_OPTIONS says that a library changes the compiler's options.
function(weft_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg OWN_OPTIONS "" "FOLDERS;LINK")
  list(TRANSFORM arg_FOLDERS APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_FOLDERS})
  if(NOT sources)
    return()
  endif()
  add_library(weft_${name} OBJECT ${sources})
  weft_configure(weft_${name})
  if(arg_OWN_OPTIONS)
    weft_precompile(weft_${name} ${name})
  else()
    weft_precompile(weft_${name} layers)
  endif()
  target_link_libraries(weft_${name} PRIVATE ${arg_LINK})
  set_property(GLOBAL APPEND PROPERTY WEFT_LAYER_TARGETS weft_${name})
endfunction()

function(weft_add_library)
  get_property(layers GLOBAL PROPERTY WEFT_LAYER_TARGETS)
  add_library(weft SHARED)
  add_library(Weft::weft ALIAS weft)
  target_link_libraries(weft PRIVATE ${layers})
  target_include_directories(weft PUBLIC "$<BUILD_INTERFACE:${WEFT_INCLUDE_DIR}>")
  target_compile_features(weft PUBLIC cxx_std_20)
  # A linker with a system root of its own, as conda-forge's, must be told where libweft's private dependencies are.
  get_target_property(dependency fmt::fmt LOCATION)
  cmake_path(GET dependency PARENT_PATH dependency_folder)
  target_link_options(weft INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath-link,${dependency_folder}>")
endfunction()
