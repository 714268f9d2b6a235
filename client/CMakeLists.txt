add_subdirectory(ring)
add_subdirectory(c)
add_subdirectory(cpp)
add_subdirectory(package)
