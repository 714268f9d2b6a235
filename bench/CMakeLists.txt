add_executable(state_bench state_bench.cc)
target_link_libraries(state_bench PRIVATE firmlog_engine)

add_subdirectory(peers)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(papers)
endif()
