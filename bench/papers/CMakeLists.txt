pkg_check_modules(PMDK REQUIRED IMPORTED_TARGET libpmem libpmemblk libpmemlog libpmemobj)
add_executable(papers_bench
  commits.cc harness.cc in_place.cc interleaving.cc logs.cc main.cc pages.cc
  power_loss.cc write_ahead.cc)
target_compile_options(papers_bench PRIVATE -mavx2 -mclwb -mpopcnt)
target_link_libraries(papers_bench PRIVATE
  firmlog_pmem absl::strings PkgConfig::PMDK Threads::Threads)

if(FIRMLOG_BUILD_TESTS)
  add_test(NAME PapersBaselinesSurvivePowerLoss COMMAND papers_bench check)
  set_tests_properties(PapersBaselinesSurvivePowerLoss PROPERTIES
    LABELS papers SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
