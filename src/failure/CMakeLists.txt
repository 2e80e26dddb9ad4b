hocket_add_layer(failure SOURCES
  bulletin.cpp confirmer.cpp explain.cpp history.cpp monitor.cpp survivor_vote.cpp wait_chain.cpp)
