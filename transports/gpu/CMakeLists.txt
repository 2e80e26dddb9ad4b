add_subdirectory(nccl)
hocket_add_layer(gpu SOURCES
  gpu_channel.cpp gpu_collectives.cpp gpu_context.cpp gpu_message.cpp gpu_queue.cpp gpu_work.cpp
  janitor.cpp launch_ticket.cpp pinned.cpp pipeline.cpp scratch_lease.cpp seals.cpp
  staged_collective.cpp watchdog.cpp)
