hocket_add_layer(call SOURCES function_names.cpp signature.cpp)
