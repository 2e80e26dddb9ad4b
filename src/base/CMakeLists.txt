hocket_add_layer(base SOURCES descriptor.cpp errors.cpp text.cpp thread.cpp)
