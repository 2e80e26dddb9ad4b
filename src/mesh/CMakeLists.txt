hocket_add_layer(mesh
  SOURCES contacts.cpp correspondence.cpp early_mail.cpp members.cpp mesh.cpp messages.cpp
          registry.cpp status_desk.cpp visitors.cpp wait_board.cpp joining/invitation.cpp
          joining/newcomer.cpp joining/reception.cpp)
