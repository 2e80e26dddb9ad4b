hocket_add_layer(engine SOURCES completion.cpp engine.cpp helper.cpp operation_queue.cpp trace.cpp)
