add_subdirectory(rdma)
add_subdirectory(shm)
add_subdirectory(tcp)
hocket_add_layer(native SOURCES
  link_table.cpp match_queues.cpp native_channel.cpp outbox.cpp pacer.cpp plan_runner.cpp
  shm_routine.cpp size_probe.cpp tag_matcher.cpp turn_tuner.cpp)
