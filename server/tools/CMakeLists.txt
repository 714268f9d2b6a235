file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(firmlog_tools STATIC ${sources})
target_link_libraries(firmlog_tools PUBLIC firmlog_engine)
