hocket_add_layer(tcp SOURCES flow_trial.cpp tcp_link.cpp tcp_transport.cpp)
