hocket_add_layer(mesh
  SOURCES contacts.cpp correspondence.cpp early_mail.cpp members.cpp mesh.cpp messages.cpp
          registry.cpp status_desk.cpp visitors.cpp wait_board.cpp
          joining/clones.cpp joining/founding.cpp joining/handles.cpp joining/meeting.cpp
          joining/newcomer.cpp joining/reception.cpp joining/search.cpp joining/seating.cpp)
