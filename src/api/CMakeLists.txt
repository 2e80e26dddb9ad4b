hocket_add_layer(api SOURCES
  arguments.cpp calls.cpp channels.cpp close_at_exit.cpp communicator.cpp group.cpp init.cpp
  inspect.cpp launch.cpp operations.cpp request.cpp sparse.cpp)
