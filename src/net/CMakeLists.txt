hocket_add_layer(net
  SOURCES acceptor.cpp conduit.cpp connection.cpp dialler.cpp end_watch.cpp event_loop.cpp
          handshake.cpp keys.cpp liveness.cpp own_user.cpp socket.cpp tls.cpp visit.cpp
  LIBRARIES OpenSSL::SSL)
if(HOCKET_STATIC_DEPENDENCIES)
  target_compile_definitions(hocket_net PRIVATE HOCKET_HAS_OWN_OPENSSL)
endif()
target_link_libraries(hocket_net PRIVATE hocket_asio)
# Our Asio must not be mixed up with one that the user's program brings.
target_compile_definitions(hocket_net PRIVATE ASIO_DISABLE_VISIBILITY)
# The simulator links its own in its place, so it must be an object by itself.
set_source_files_properties(event_loop.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
