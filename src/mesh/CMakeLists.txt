hocket_add_layer(mesh SOURCES contacts.cpp members.cpp mesh.cpp messages.cpp wait_board.cpp)
