find_package(prometheus-cpp CONFIG REQUIRED)
find_library(CIVETWEB_LIBRARY civetweb REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_metrics STATIC ${sources})
target_link_libraries(firmlog_metrics
  PUBLIC firmlog_engine firmlog_security prometheus-cpp::core
  PRIVATE ${CIVETWEB_LIBRARY})
