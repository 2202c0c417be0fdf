# The installed package. It can be moved, and with WEFT_BUNDLE_LIBRARIES it needs nothing but the system's C library.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

include(cmake/public_headers.cmake)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS weft.h)
foreach(header IN LISTS WEFT_PUBLIC_HEADERS)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/weft/${folder}")
endforeach()
install(DIRECTORY docs/ DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/weft")

# weft_install(TARGET FOLDER SEARCH_PATH) installs a binary that looks for its libraries in SEARCH_PATH.
function(weft_install target folder search_path)
  install(TARGETS ${target} ${ARGN} DESTINATION "${folder}")
  # The built file has this path and the build's folders, and installing cuts it back. Left to itself, CMake would pad
  # the built path with empty entries, which mean the working folder, and keep what conda-forge's compiler adds.
  string(REPLACE ":" ";" entries "${search_path}:$ORIGIN/../lib:${WEFT_DEPENDENCY_FOLDER}")
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${entries}" INSTALL_RPATH_USE_LINK_PATH ON
                                             BUILD_WITH_INSTALL_RPATH ON)
  install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>\"
                     NEW_RPATH [[${search_path}]])")
endfunction()

set(libraries "${CMAKE_INSTALL_LIBDIR}")
file(RELATIVE_PATH from_command "/${CMAKE_INSTALL_BINDIR}" "/${libraries}")
set(collect "")
if(WEFT_BUNDLE_LIBRARIES)
  set(collect RUNTIME_DEPENDENCY_SET weft_dependencies)
  # The older kind of search path also serves the libraries' own dependencies.
  target_link_options(weft PRIVATE LINKER:--disable-new-dtags)
endif()
weft_install(weft "${libraries}" "$ORIGIN/weft:$ORIGIN" EXPORT WeftTargets ${collect})
weft_install(weft_cli "${CMAKE_INSTALL_BINDIR}" "$ORIGIN/${from_command}/weft:$ORIGIN/${from_command}")
if(TARGET weft_cuda)
  get_target_property(nvidia_folders weft_cuda NVIDIA_FOLDERS)
  weft_install(weft_cuda "${libraries}" "$ORIGIN/weft:$ORIGIN:${nvidia_folders}")
endif()
if(WEFT_BUNDLE_LIBRARIES)
  install(CODE "if(POLICY CMP0207)\n  cmake_policy(SET CMP0207 NEW)\nendif()")
  install(RUNTIME_DEPENDENCY_SET weft_dependencies DESTINATION "${libraries}/weft"
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|util|resolv)\\.so")
  cmake_path(GET WEFT_DEPENDENCY_FOLDER PARENT_PATH environment)
  install(CODE "set(ENVIRONMENT [[${environment}]])
                set(BUNDLED \"\${CMAKE_INSTALL_PREFIX}/${libraries}/weft\")
                set(LICENSES \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/doc/weft/third-party\")")
  install(SCRIPT cmake/install_licenses.cmake)
endif()

set(package "${libraries}/cmake/Weft")
target_include_directories(weft INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
install(EXPORT WeftTargets NAMESPACE Weft:: DESTINATION "${package}")
write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/WeftConfig.cmake "${PROJECT_BINARY_DIR}/WeftConfigVersion.cmake" DESTINATION "${package}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "weft-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
  string(TOLOWER "${CPACK_PACKAGE_FILE_NAME}" CPACK_PACKAGE_FILE_NAME)
  include(CPack)
endif()
