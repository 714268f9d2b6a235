firmlog_test(pmem_test
  SOURCES control_block_test.cc digest_test.cc file_header_test.cc
          group_barrier_test.cc page_store_test.cc poplog_test.cc
          real_medium_test.cc simulated_medium_test.cc
  LIBRARIES firmlog_pmem_simulated firmlog_test_support
  LABEL pmem)

# A program of its own, since the wrappers apply to all that it links.
pkg_check_modules(LIBPMEM REQUIRED IMPORTED_TARGET libpmem)
firmlog_test(pmem_sync_calls_test
  SOURCES sync_calls_test.cc
  LIBRARIES firmlog_pmem_simulated firmlog_test_support PkgConfig::LIBPMEM
  LABEL pmem)
foreach(call pwritev2 pwritev64v2 fdatasync fsync close
             pmem_memcpy pmem_memset pmem_flush pmem_drain)
  target_link_options(pmem_sync_calls_test PRIVATE LINKER:--wrap=${call})
endforeach()
