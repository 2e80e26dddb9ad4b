hocket_add_layer(base SOURCES bell.cpp descriptor.cpp errors.cpp exit.cpp text.cpp thread.cpp warn.cpp)
