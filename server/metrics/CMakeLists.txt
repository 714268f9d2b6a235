find_package(prometheus-cpp CONFIG REQUIRED)
find_library(CIVETWEB_LIBRARY civetweb REQUIRED)

add_library(firmlog_metrics STATIC
  engine_metrics.cc health.cc metrics.cc metrics_server.cc process_metrics.cc sheet.cc)
target_link_libraries(firmlog_metrics
  PUBLIC firmlog_engine prometheus-cpp::core
  PRIVATE ${CIVETWEB_LIBRARY})
