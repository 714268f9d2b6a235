# Precompiles the headers that nearly every file includes. A compiler accepts them
# only with the flags that they were made with, so each set of flags has its own.

option(FIRMLOG_PRECOMPILE "Precompile headers" OFF)
file(CONFIGURE OUTPUT empty.cc CONTENT "")
if(FIRMLOG_PRECOMPILE)
  add_compile_options(-pthread) # gRPC gives it to the targets that link it.
endif()

# firmlog_precompile(NAME TARGET...): one set for those targets, which must have the
# flags that the caller's folder has now. In tests/ it includes GoogleTest.
function(firmlog_precompile name)
  if(NOT FIRMLOG_PRECOMPILE)
    return()
  endif()
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <random>
    <thread> <absl/status/statusor.h> <absl/strings/str_format.h>)
  target_link_libraries(${name} PRIVATE absl::statusor)
  if(TARGET GTest::gtest)
    target_precompile_headers(${name} PRIVATE <gtest/gtest.h>)
    target_link_libraries(${name} PRIVATE GTest::gtest)
  endif()
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()
