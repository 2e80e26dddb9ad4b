hocket_add_layer(api SOURCES
  arguments.cpp bindings.cpp by_function.cpp calls.cpp channels.cpp claim.cpp close_at_exit.cpp
  communicator.cpp elastic.cpp entry.cpp group.cpp init.cpp inspect.cpp keeper.cpp membership.cpp
  messages.cpp operations.cpp overlaps.cpp reconfiguring.cpp request.cpp resized.cpp shapes.cpp
  sparse.cpp view.cpp waiting.cpp)
