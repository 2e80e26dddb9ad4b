hocket_add_layer(engine SOURCES engine.cpp helper.cpp operation_queue.cpp trace.cpp)
