hocket_add_layer(tcp SOURCES tcp_link.cpp tcp_transport.cpp)
