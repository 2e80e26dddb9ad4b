add_subdirectory(nccl)
hocket_add_layer(gpu SOURCES
  gpu_channel.cpp gpu_collectives.cpp gpu_context.cpp gpu_message.cpp gpu_work.cpp
  janitor.cpp pinned.cpp pipeline.cpp staged_collective.cpp)
