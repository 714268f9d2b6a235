find_package(GTest REQUIRED)
include(GoogleTest)

# So that programs and libraries can share precompiled headers.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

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

# The simulations compute, so they repay a little optimization.
add_compile_options($<$<CONFIG:Release>:-O1>)
add_subdirectory(pmem)
add_subdirectory(engine)
add_subdirectory(replication)
add_subdirectory(recover)
add_subdirectory(fuzz)
add_subdirectory(conformance/cpp)
firmlog_precompile(simulation_headers
  pmem_test pmem_sync_calls_test firmlog_test_engine engine_test engine_threads_test
  queue_test replication_test recover_simulated_test firmlog_fuzz_targets firmlog_fuzzer_main
  mutation_test)

# The rest mostly wait for other processes.
add_compile_options($<$<CONFIG:Release>:-O0>)
add_library(firmlog_test_daemon STATIC support/daemon.cc support/process.cc)
target_link_libraries(firmlog_test_daemon PUBLIC firmlog_test_support Threads::Threads)
add_dependencies(firmlog_test_daemon firmlogd)
add_subdirectory(cli)
add_subdirectory(client)
add_subdirectory(cluster)
add_subdirectory(common)
add_subdirectory(interop)
add_subdirectory(kafka)
add_subdirectory(net)
add_subdirectory(promises)
add_subdirectory(ring)
add_subdirectory(server)
add_subdirectory(tier)
firmlog_precompile(test_headers
  firmlog_test_daemon cli_test client_test cluster_test common_test golden_test net_test
  firmlog_test_ring ring_test firmlog_test_rpc server_test)
