add_library(firmlog_tools STATIC
  backup.cc
  inspect.cc
  journal_scan.cc
  manifest.cc
  mend.cc
  move_journal.cc
  offline_store.cc
  rebuild.cc
  repair.cc
  restore.cc
  rewind.cc
  salvage.cc)
target_link_libraries(firmlog_tools PUBLIC firmlog_engine)
