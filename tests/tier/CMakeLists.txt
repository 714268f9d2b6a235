add_executable(s3_driver s3_driver.cc)
target_link_libraries(s3_driver PRIVATE firmlog_s3 Threads::Threads)
