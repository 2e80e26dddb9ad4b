hocket_add_layer(net SOURCES handshake.cpp socket.cpp LIBRARIES PkgConfig::sodium)
