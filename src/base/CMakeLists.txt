hocket_add_layer(base SOURCES bell.cpp descriptor.cpp errors.cpp text.cpp thread.cpp)
