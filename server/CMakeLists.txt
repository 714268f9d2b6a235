add_subdirectory(engine)
add_subdirectory(grpc)
add_subdirectory(ring)
add_subdirectory(daemon)
