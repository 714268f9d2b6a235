find_package(GTest REQUIRED)
include(GoogleTest)

# firmlog_test(NAME SOURCES file... LIBRARIES target... LABEL label)
# The target LABEL_tests builds all that have that label.
function(firmlog_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300 LABELS ${arg_LABEL})
  if(NOT TARGET ${arg_LABEL}_tests)
    add_custom_target(${arg_LABEL}_tests)
  endif()
  add_dependencies(${arg_LABEL}_tests ${name})
endfunction()

add_library(firmlog_test_support INTERFACE)
target_include_directories(firmlog_test_support INTERFACE ${FIRMLOG_ROOT})
target_link_libraries(firmlog_test_support INTERFACE firmlog_common GTest::gtest)

add_subdirectory(pmem)
add_subdirectory(common)
add_library(firmlog_test_daemon STATIC support/daemon.cc support/process.cc)
target_link_libraries(firmlog_test_daemon PUBLIC firmlog_test_support Threads::Threads)
if(TARGET firmlogd)
  add_dependencies(firmlog_test_daemon firmlogd)
endif()
