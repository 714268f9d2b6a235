firmlog_test(common_test
  SOURCES cpus_test.cc error_test.cc names_test.cc records_test.cc units_test.cc
  LIBRARIES firmlog_test_support
  LABEL common)

# A rule that lets a folder use nothing must find its includes.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/layers.txt server/ring)
add_test(NAME TheBuildRefusesABackEdge WORKING_DIRECTORY ${FIRMLOG_ROOT}
  COMMAND ${CMAKE_COMMAND} -DRULES=${CMAKE_CURRENT_BINARY_DIR}/layers.txt -P cmake/Layers.cmake)
set_tests_properties(TheBuildRefusesABackEdge PROPERTIES
  LABELS common PASS_REGULAR_EXPRESSION "CMake Error.*server/ring/.* includes common/ring_layout.h")
