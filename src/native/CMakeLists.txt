hocket_add_layer(native SOURCES
  link_table.cpp mailroom.cpp native_channel.cpp outbox.cpp plan_runner.cpp
  tag_matching.cpp)
