hocket_add_layer(algorithms SOURCES
  algorithms.cpp cutting.cpp direct.cpp division.cpp many_hosts.cpp plan_builder.cpp reducing.cpp
  scanning.cpp spreading.cpp topology.cpp tree.cpp)
