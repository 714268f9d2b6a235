# Compiler settings and the libraries that every folder uses.

include_guard(GLOBAL)

option(FIRMLOG_WERROR "Treat warnings as errors" OFF)
set(FIRMLOG_SANITIZE "" CACHE STRING "A value for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 takes much longer to compile.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

get_filename_component(FIRMLOG_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

# A char is unsigned on arm64, and the same bytes must mean the same everywhere.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    -fno-semantic-interposition -fsigned-char)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports overlaps that are not there in std::string's operators.
  add_compile_options(-Wno-restrict)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 14)
    # It misreads std::optional, and Debian 13's Abseil deprecates what 12's has alone.
    add_compile_options(-Wno-maybe-uninitialized -Wno-deprecated-declarations)
  endif()
  # By default it starts to collect garbage so early that this takes a sixth of its
  # time. An eighth of each core's memory, in KiB:
  cmake_host_system_information(RESULT mib QUERY TOTAL_PHYSICAL_MEMORY)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  math(EXPR heap "${mib} * 128 / ${cores}")
  add_compile_options(--param=ggc-min-heapsize=${heap})
else()
  # Clang reports the use that libstdc++ 12 makes of its own old functions.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(FIRMLOG_WERROR)
  add_compile_options(-Werror)
endif()
if(FIRMLOG_SANITIZE)
  add_compile_options(-fsanitize=${FIRMLOG_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FIRMLOG_SANITIZE})
  # GCC builds the daemon's tests. Some leave it no descriptor, which this needs.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-sanitize=vptr>)
endif()

include(GNUInstallDirs)
# CMake's own module for protobuf does not know that newer ones need abseil.
set(CMAKE_FIND_PACKAGE_PREFER_CONFIG ON)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
