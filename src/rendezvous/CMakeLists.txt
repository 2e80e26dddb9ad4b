hocket_add_layer(rendezvous SOURCES
  address_venue.cpp addresses.cpp guest.cpp init_method.cpp launch.cpp leader.cpp lobby.cpp
  participant.cpp rendezvous.cpp seating.cpp settings.cpp stream.cpp variables.cpp)
