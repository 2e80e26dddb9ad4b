# A few seeds of each test. `scripts/soak --simulated` runs as many as you ask for.
hocket_add_test(cluster SOURCES cluster.cpp elastic.cpp event_loop.cpp network.cpp races.cpp
                                joining.cpp random_faults.cpp scheduler.cpp system_calls.cpp workload.cpp
                SHARDS 2)
target_compile_options(cluster_test PRIVATE -O1)

set(simulated
    _ZNSt6chrono3_V212steady_clock3nowEv _ZNSt6thread4joinEv nanosleep pthread_mutex_lock
    getentropy sched_yield syscall
    accept4 bind close connect getsockname getsockopt ioctl listen poll recv recvmsg send sendmsg
    setsockopt shutdown socket)
list(TRANSFORM simulated PREPEND LINKER:--wrap=)
target_link_options(cluster_test PRIVATE ${simulated})
