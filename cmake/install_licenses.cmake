# Run while installing. For each library in the folder BUNDLED, and each that is compiled into libweft, it copies the
# licence texts of the package that brought it into the conda ENVIRONMENT, to LICENSES/NAME-VERSION-BUILD.
cmake_minimum_required(VERSION 3.28)

# Sets `texts` to the files that come with the package, in the installer's cache and in the environment.
function(find_texts record)
  string(JSON unpacked ERROR_VARIABLE absent GET "${record}" extracted_package_dir)
  file(GLOB cached "${unpacked}/info/licenses/*")
  string(REGEX MATCHALL "\"share/(licenses/[^\"]+|doc/[^\"]+/README\\.ijg)\"" installed "${record}")
  list(REMOVE_DUPLICATES installed)
  list(TRANSFORM installed REPLACE "\"(.*)\"" "${ENVIRONMENT}/\\1")
  set(texts ${cached} ${installed} PARENT_SCOPE)
endfunction()

# GCC's runtime libraries bring only their exception to the GPL, so its text is taken from the linker's package.
file(GLOB linkers "${ENVIRONMENT}/conda-meta/ld_impl_*.json")
set(gpl "")
foreach(path IN LISTS linkers)
  file(READ "${path}" record)
  find_texts("${record}")
  list(FILTER texts INCLUDE REGEX "/COPYING3$")
  set(gpl ${texts})
endforeach()

file(GLOB wanted "$ENV{DESTDIR}${BUNDLED}/*")
list(TRANSFORM wanted REPLACE "^.*/([^/]+)$" "lib/\\1")
list(APPEND wanted include/CLI/CLI.hpp include/dlpack/dlpack.h include/nlohmann/json.hpp include/toml++/toml.h
     include/xbyak/xbyak.h)
set(missing ${wanted})

file(GLOB records "${ENVIRONMENT}/conda-meta/*.json")
foreach(path IN LISTS records)
  file(READ "${path}" record)
  set(brought "")
  foreach(file IN LISTS wanted)
    string(FIND "${record}" "\"${file}\"" place)
    if(place GREATER_EQUAL 0)
      list(APPEND brought "${file}")
    endif()
  endforeach()
  if(NOT brought)
    continue()
  endif()

  find_texts("${record}")
  if(record MATCHES "\"license\": \"GPL-3")
    if(NOT gpl)
      continue()
    endif()
    list(APPEND texts ${gpl})
  endif()
  if(texts)
    cmake_path(GET path STEM LAST_ONLY package)
    file(INSTALL ${texts} DESTINATION "${LICENSES}/${package}")
    list(REMOVE_ITEM missing ${brought})
  endif()
endforeach()

if(missing)
  list(JOIN missing " " missing)
  message(WARNING "These are not from conda, or their packages have left its cache. Before you pass the package on, add "
                  "their licence texts to ${LICENSES}: ${missing}")
endif()
