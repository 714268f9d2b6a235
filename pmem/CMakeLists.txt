# Also builds and installs alone: cmake -S pmem -B build
cmake_minimum_required(VERSION 3.25)
project(firmlog_pmem LANGUAGES CXX)
include(${CMAKE_CURRENT_SOURCE_DIR}/../cmake/Toolchain.cmake)

pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/simulated_medium.cc$")
add_library(firmlog_pmem STATIC ${sources})
target_compile_features(firmlog_pmem PUBLIC cxx_std_20)
target_include_directories(firmlog_pmem PUBLIC
  $<BUILD_INTERFACE:${FIRMLOG_ROOT}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/firmlog_pmem>)
target_link_libraries(firmlog_pmem
  PUBLIC absl::status absl::statusor
  PRIVATE absl::cord absl::str_format absl::strings PkgConfig::ISAL PkgConfig::LIBPMEM)

# For tests, so no program links it.
add_library(firmlog_pmem_simulated STATIC simulated_medium.cc)
target_link_libraries(firmlog_pmem_simulated PUBLIC firmlog_pmem)

if(PROJECT_IS_TOP_LEVEL)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/firmlog_pmem)
  install(TARGETS firmlog_pmem firmlog_pmem_simulated EXPORT firmlog_pmem_targets)
  install(EXPORT firmlog_pmem_targets DESTINATION ${package_dir})
  install(FILES firmlog_pmem-config.cmake DESTINATION ${package_dir})
  install(DIRECTORY ./ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/firmlog_pmem/pmem
          FILES_MATCHING PATTERN *.h PATTERN posix.h EXCLUDE
          PATTERN filesystem.h EXCLUDE PATTERN lock_file.h EXCLUDE
          PATTERN region_watch.h EXCLUDE)
endif()
