hocket_add_layer(call SOURCES signature.cpp)
