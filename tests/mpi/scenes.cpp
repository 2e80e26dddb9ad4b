// Small MPI programs. With no argument it runs all that are right, and otherwise the one named.

#include <mpi.h>

#include <array>
#include <chrono>
#include <csignal>
#include <iostream>
#include <list>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

constexpr MPI_Comm world = MPI_COMM_WORLD;
constexpr int large = 100'000;
int rank = 0;
int size = 0;
int next = 0;
int previous = 0;

void check(bool holds, const char* text, int line) {
  if (!holds) {
    std::cerr << "rank " << rank << ", line " << line << ": " << text << '\n';
    MPI_Abort(world, 99);
  }
}
#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__, __LINE__)

int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}

std::string text_of(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

MPI_Comm forgiving() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  return comm;
}

MPI_Datatype every_other(int count) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, 2, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

int sum_of(int value, MPI_Comm comm = world) {
  CHECK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
  return value;
}

void short_message_fills_part_of_a_type() {
  MPI_Datatype type = every_other(4);
  const Ints in{1, 2, 3};
  Ints out(8, -1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(out.data(), 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &request);
  MPI_Type_free(&type);
  type = every_other(4);
  MPI_Ssend(in.data(), 3, MPI_INT, next, 7, world);
  MPI_Status status;
  MPI_Wait(&request, &status);
  Ints counts(2);
  MPI_Get_count(&status, type, counts.data());
  MPI_Get_elements(&status, type, &counts[1]);
  CHECK(out == Ints{1, -1, 2, -1, 3, -1, -1, -1});
  CHECK(counts == Ints{MPI_UNDEFINED, 3});
  CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 7);
}

void persistent_requests_outlive_their_arguments() {
  MPI_Comm comm = forgiving();
  MPI_Datatype type = every_other(2);
  Ints own(3), all(2 * size), counts(size, 2), places(size);
  for (int each = 0; each < size; ++each) {
    places[each] = 2 * (size - 1 - each);
  }
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Allgatherv_init(own.data(), 1, type, all.data(), counts.data(), places.data(), MPI_INT, comm,
                      MPI_INFO_NULL, &request);
  MPI_Type_free(&type);
  MPI_Comm_free(&comm);
  counts = places = Ints(size, -1);
  for (int round = 0; round < 3; ++round) {
    own = {rank, -1, round};
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(all[0] == size - 1 && all[1] == round && all[(2 * size) - 2] == 0);
  }
  MPI_Request_free(&request);
}

void persistent_collectives_start_in_any_order() {
  Ints values{1, 100};
  std::array<MPI_Request, 2> requests{};
  for (int index = 0; index < 2; ++index) {
    MPI_Allreduce_init(MPI_IN_PLACE, &values[index], 1, MPI_INT, MPI_SUM, world, MPI_INFO_NULL,
                       &requests[index]);
  }
  MPI_Start(&requests[rank % 2]);
  MPI_Barrier(world);
  MPI_Start(&requests[1 - (rank % 2)]);
  for (MPI_Request& request : requests) {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
  }
  CHECK(values == Ints{size, 100 * size});
}

void groups_are_made_by_tag_in_any_order() {
  MPI_Group everyone = MPI_GROUP_NULL;
  MPI_Comm_group(world, &everyone);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int tag = 0; tag < 3; ++tag) {
    threads.emplace_back([=] {
      std::this_thread::sleep_for((rank + tag) % 3 * 10ms);
      MPI_Comm comm = MPI_COMM_NULL;
      tag < 2 ? MPI_Comm_create_group(world, everyone, tag, &comm) : MPI_Comm_dup(world, &comm);
      CHECK(sum_of(tag, comm) == tag * size);
      MPI_Comm_free(&comm);
    });
  }
}

void a_duplicate_is_ready_only_when_all_have_asked() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  int is_ready = 0;
  for (int late = 0; late < size; ++late) {
    for (int other = 1; rank == late && other < size; ++other) {
      MPI_Recv(&is_ready, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
      CHECK(is_ready == 0);
    }
    MPI_Comm_idup(world, &comm, &request);
    if (rank != late) {
      std::this_thread::sleep_for(10ms);
      MPI_Test(&request, &is_ready, MPI_STATUS_IGNORE);
      MPI_Send(&is_ready, 1, MPI_INT, late, 0, world);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
  }
}

void another_thread_cancels_a_wait() {
  for (const bool waits_for_any : {false, true}) {
    int value = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, previous, 9, world, &request);
    const std::jthread canceller([copy = request]() mutable {
      std::this_thread::sleep_for(50ms);
      MPI_Cancel(&copy);
    });
    MPI_Status status;
    waits_for_any ? MPI_Waitany(1, &request, &value, &status) : MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &value);
    CHECK(value == 1);
  }
}

void freed_requests_go_on() {
  const Ints in(large, rank);
  Ints out(2 * large, -1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(out.data(), 1, every_other(large), previous, 0, world, &request);
  MPI_Request_free(&request);
  MPI_Ssend(in.data(), large, MPI_INT, next, 0, world);
  MPI_Send(nullptr, 0, MPI_INT, next, 1, world);
  MPI_Probe(previous, 1, world, MPI_STATUS_IGNORE);
  CHECK(out.front() == previous && out[(2 * large) - 2] == previous && out.back() == -1);
  MPI_Recv(nullptr, 0, MPI_INT, previous, 1, world, MPI_STATUS_IGNORE);
}

void buffered_sends_need_no_receive() {
  std::vector<char> room(3 * ((4 * large) + MPI_BSEND_OVERHEAD));
  MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
  Ints data(large);
  for (int round = 0; round < 3; ++round) {
    data.assign(large, round);
    MPI_Bsend(data.data(), large, MPI_INT, next, 0, world);
  }
  for (int round = 0; round < 3; ++round) {
    MPI_Recv(data.data(), large, MPI_INT, previous, 0, world, MPI_STATUS_IGNORE);
    CHECK(data == Ints(large, round));
  }
  void* address = nullptr;
  int bytes = 0;
  MPI_Buffer_detach(static_cast<void*>(&address), &bytes);
  CHECK(address == room.data() && bytes == std::ssize(room));
}

void receive_is_cancelled_after_its_source_has_freed_the_communicator() {
  MPI_Comm comm = forgiving();
  if (rank == 0) {
    int value = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, next, 0, comm, &request);
    std::this_thread::sleep_for(100ms);
    MPI_Cancel(&request);
    MPI_Status status;
    CHECK(MPI_Wait(&request, &status) == MPI_SUCCESS);
    MPI_Test_cancelled(&status, &value);
    CHECK(value == 1);
  }
  MPI_Comm_free(&comm);
}

void many_requests_end_once_each() {
  constexpr int count = 3000;
  Ints in(count), out(count, -1), times(2 * count);
  std::iota(in.begin(), in.end(), 0);
  std::vector<MPI_Request> requests(2 * count);
  for (int tag = 0; tag < count; ++tag) {
    MPI_Irecv(&out[tag], 1, MPI_INT, previous, tag, world, &requests[tag]);
    MPI_Issend(&in[count - 1 - tag], 1, MPI_INT, next, count - 1 - tag, world,
               &requests[count + tag]);
  }
  for (int index = 0; MPI_Waitany(2 * count, requests.data(), &index, MPI_STATUS_IGNORE),
           index != MPI_UNDEFINED;) {
    ++times[index];
  }
  CHECK(in == out && times == Ints(2 * count, 1));
}

void threads_share_messages_and_make_communicators() {
  std::array<MPI_Comm, 4> comms{};
  for (MPI_Comm& comm : comms) {
    MPI_Comm_dup(world, &comm);
  }
  static std::map<MPI_Comm*, std::list<Ints>> sent_by;  // Nothing says when a freed send is over.
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (MPI_Comm& comm : comms) {
    threads.emplace_back([&comm, &sent = sent_by[&comm]] {
      for (int round = 0; round < 20; ++round) {
        MPI_Datatype type = every_other(round + 1);
        const Ints& in = sent.emplace_back(2 * (round + 1), round + 1);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(in.data(), 1, type, next, 0, world, &request);
        MPI_Request_free(&request);
        MPI_Type_free(&type);
        MPI_Message message = MPI_MESSAGE_NULL;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, 0, world, &message, &status);
        int count = 0;
        MPI_Get_count(&status, MPI_INT, &count);
        Ints out(count);
        MPI_Mrecv(out.data(), count, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK(out == Ints(count, count));
        MPI_Comm half = MPI_COMM_NULL;
        MPI_Comm_split(comm, rank % 2, -rank, &half);
        CHECK(sum_of(1, half) == (size + 1 - (rank % 2)) / 2);
        MPI_Comm_free(&half);
      }
      MPI_Comm_free(&comm);
    });
  }
}

void grids_are_balanced() {
  const std::map<int, Ints> best{
      {72, {6, 4, 3}}, {16, {4, 2, 2}}, {97, {97, 1, 1}}, {1 << 30, {1024, 1024, 1024}}};
  for (const auto& [nodes, expected] : best) {
    Ints dims(3);
    MPI_Dims_create(nodes, 3, dims.data());
    CHECK(dims == expected);
  }
}

void bad_arguments_are_named_and_do_no_harm() {
  MPI_Comm comm = forgiving();
  MPI_Datatype raw = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(1, MPI_INT, &raw);
  float value = 0;
  MPI_Win window = MPI_WIN_NULL;
  const auto refuses = [](int code, int error_class, const char* words) {
    return class_of(code) == error_class && text_of(code).find(words) != std::string::npos;
  };
  CHECK(refuses(MPI_Send(&value, 1, MPI_INT, size, 0, comm), MPI_ERR_RANK, "`dest` is"));
  CHECK(refuses(MPI_Send(&value, 1, MPI_INT, 0, -4, comm), MPI_ERR_TAG, "tag is -4"));
  CHECK(refuses(MPI_Send(&value, -1, MPI_INT, 0, 0, comm), MPI_ERR_COUNT, "count is -1"));
  CHECK(refuses(MPI_Send(nullptr, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "null"));
  CHECK(refuses(MPI_Send(&value, 1, raw, 0, 0, comm), MPI_ERR_TYPE, "committed"));
  CHECK(refuses(MPI_Bsend(&value, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "MPI_Buffer_attach"));
  CHECK(refuses(MPI_Bcast(&value, 1, MPI_INT, size, comm), MPI_ERR_ROOT, "`root` is"));
  CHECK(refuses(MPI_Comm_rank(comm, nullptr), MPI_ERR_ARG, "`rank` is a null"));
  CHECK(refuses(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP,
                "MPI_BAND cannot reduce MPI_FLOAT"));
  CHECK(refuses(MPI_Win_create(&value, 4, 4, MPI_INFO_NULL, comm, &window),
                MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Win_create"));
  CHECK(sum_of(1, comm) == size);
  MPI_Comm_free(&comm);
}

void a_refused_collective_is_not_met_by_the_next() {
  MPI_Comm comm = forgiving();
  int value = 1;
  if (rank == 0) {
    MPI_Allreduce(MPI_IN_PLACE, &value, -1, MPI_INT, MPI_SUM, comm);
  }
  CHECK(class_of(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm)) ==
        MPI_ERR_NOT_SAME);
  MPI_Comm_free(&comm);
  CHECK(sum_of(1) == size);
}

void receives_of_another_type_or_too_little_room_fail() {
  MPI_Comm comm = forgiving();
  std::array<double, 2> values{};
  if (rank == 1) {
    MPI_Send(values.data(), 1, MPI_DOUBLE, 0, 0, comm);
    MPI_Send(values.data(), 2, MPI_DOUBLE, 0, 0, comm);
  } else if (rank == 0) {
    CHECK(class_of(MPI_Recv(values.data(), 1, MPI_LONG, 1, 0, comm, MPI_STATUS_IGNORE)) ==
          MPI_ERR_TYPE);
    values[1] = 5;
    CHECK(class_of(MPI_Recv(values.data(), 1, MPI_DOUBLE, 1, 0, comm, MPI_STATUS_IGNORE)) ==
          MPI_ERR_TRUNCATE);
    CHECK(values[1] == 5);
  }
  MPI_Barrier(world);
  MPI_Comm_free(&comm);
}

// These need a short timeout.

void idle_requests_and_finalize_outlast_the_timeout() {
  int value = rank;
  int got = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&got, 1, MPI_INT, previous, 0, world, &request);
  std::this_thread::sleep_for(5s);
  MPI_Send(&value, 1, MPI_INT, next, 0, world);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(got == previous);
  MPI_Irecv(&next, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &request);
  std::this_thread::sleep_for(rank == 0 ? 5s : 0s);
}

void all_receive_first() { MPI_Recv(&next, 1, MPI_INT, previous, 0, world, MPI_STATUS_IGNORE); }

void all_wait_for_any() {
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(&next, 1, MPI_INT, previous, 0, world, requests.data());
  MPI_Irecv(&size, 1, MPI_INT, previous, 1, world, &requests[1]);
  MPI_Waitany(2, requests.data(), &previous, MPI_STATUS_IGNORE);
}

void one_blocks_behind_a_barrier_that_only_it_began() {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) {
    MPI_Ibarrier(world, &request);
    sum_of(1);
  }
  all_receive_first();
}

void one_broadcasts_alone_and_frees() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  if (rank == 0) {
    MPI_Bcast(&next, 1, MPI_INT, 0, comm);
  }
  MPI_Comm_free(&comm);
}

void one_meets_finalize_with_a_barrier() {
  if (rank == 0) {
    MPI_Barrier(world);
  }
}

void grids_differ() {
  const Ints dims{rank == 0 ? 1 : size, rank == 0 ? size : 1};
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(world, 2, dims.data(), Ints(2).data(), 0, &grid);
}

void groups_differ() {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(world, &group);
  MPI_Group_incl(group, 2, Ints{rank, next}.data(), &group);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_create(world, group, &comm);
}

void one_exits_while_others_poll() {
  if (rank == 1) {
    std::exit(0);
  }
  for (int polls = 0, has_come = 0; polls < 10'000; ++polls) {
    MPI_Iprobe(MPI_ANY_SOURCE, 0, world, &has_come, MPI_STATUS_IGNORE);
    std::this_thread::sleep_for(10ms);
  }
}

void one_ends_by(void (*end)()) {
  if (rank == 1) {
    end();
  }
  sum_of(1);
}

}  // namespace

int main(int argc, char** argv) {
#define SCENE(name) {#name, name}
  using Scenes = std::map<std::string, void (*)()>;
  const Scenes right{SCENE(short_message_fills_part_of_a_type),
                     SCENE(persistent_requests_outlive_their_arguments),
                     SCENE(persistent_collectives_start_in_any_order),
                     SCENE(groups_are_made_by_tag_in_any_order),
                     SCENE(a_duplicate_is_ready_only_when_all_have_asked),
                     SCENE(another_thread_cancels_a_wait),
                     SCENE(freed_requests_go_on),
                     SCENE(buffered_sends_need_no_receive),
                     SCENE(receive_is_cancelled_after_its_source_has_freed_the_communicator),
                     SCENE(many_requests_end_once_each),
                     SCENE(threads_share_messages_and_make_communicators),
                     SCENE(grids_are_balanced),
                     SCENE(bad_arguments_are_named_and_do_no_harm),
                     SCENE(a_refused_collective_is_not_met_by_the_next)};
  Scenes all{SCENE(idle_requests_and_finalize_outlast_the_timeout),
             SCENE(receives_of_another_type_or_too_little_room_fail),
             SCENE(all_receive_first),
             SCENE(one_meets_finalize_with_a_barrier),
             SCENE(grids_differ),
             SCENE(groups_differ),
             SCENE(one_exits_while_others_poll),
             SCENE(all_wait_for_any),
             SCENE(one_blocks_behind_a_barrier_that_only_it_began),
             SCENE(one_broadcasts_alone_and_frees),
             {"one_dies", [] { one_ends_by([] { std::raise(SIGKILL); }); }},
             {"one_exits", [] { one_ends_by([] { std::exit(0); }); }},
             {"one_aborts", [] { one_ends_by([] { MPI_Abort(world, 42); }); }},
             {"opens_a_file", [] {
                MPI_File file = MPI_FILE_NULL;
                MPI_File_open(world, "results", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
              }}};
  all.insert(right.begin(), right.end());

  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  for (const auto& [name, scene] : argc > 1 ? Scenes{{argv[1], all.at(argv[1])}} : right) {
    scene();
    if (argc == 1) {
      MPI_Barrier(world);
    }
  }
  // A freed receive gets its message, even if that is sent at the last moment.
  int last_word = -1;
  if (argc == 1) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&last_word, 1, MPI_INT, previous, 0, world, &request);
    MPI_Request_free(&request);
    MPI_Send(&rank, 1, MPI_INT, next, 0, world);
  }
  MPI_Finalize();
  return argc == 1 && last_word != previous ? 98 : 0;
}
