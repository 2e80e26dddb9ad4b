hocket_add_layer(shm SOURCES arena.cpp regions.cpp shared_memory.cpp shm_link.cpp shm_transport.cpp)
