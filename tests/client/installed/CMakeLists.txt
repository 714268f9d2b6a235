# A user's project; install_test.cc builds it.
cmake_minimum_required(VERSION 3.25)
project(append LANGUAGES C CXX)

find_package(firmlog 0.1 REQUIRED)

add_executable(append_c append.c)
target_link_libraries(append_c PRIVATE firmlog::c)
add_executable(append_cpp append.cc)
target_link_libraries(append_cpp PRIVATE firmlog::client)
