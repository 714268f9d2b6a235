find_package(nlohmann_json REQUIRED)
add_executable(conformance_driver driver.cc json.cc load.cc queues.cc)
target_include_directories(conformance_driver PRIVATE ${FIRMLOG_ROOT})
target_link_libraries(conformance_driver PRIVATE
  firmlog_client nlohmann_json::nlohmann_json Threads::Threads)
set_target_properties(conformance_driver PROPERTIES
  OUTPUT_NAME cpp RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/conformance)
