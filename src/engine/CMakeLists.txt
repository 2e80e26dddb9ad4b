hocket_add_layer(engine SOURCES engine.cpp helper.cpp ledger.cpp trace.cpp)
