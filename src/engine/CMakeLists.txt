hocket_add_layer(engine
  SOURCES completion.cpp data_channel.cpp engine.cpp helper.cpp operation_queue.cpp trace.cpp yield_judge.cpp)
