hocket_add_layer(engine
  SOURCES closing.cpp completion.cpp data_channel.cpp engine.cpp helper.cpp helper_pool.cpp
          operation_queue.cpp shortcuts.cpp trace.cpp yield_judge.cpp)
