hocket_add_test(rendezvous SOURCES meeting_test.cpp)
