find_package(gRPC CONFIG REQUIRED)
add_executable(stock_driver drivers/driver.cc)
target_link_libraries(stock_driver PRIVATE absl::synchronization gRPC::grpc++)
