#include <mpi.h>

#include <map>
#include <oneapi/ccl.hpp>

#include "loop.hpp"

namespace {

ccl::communicator connect() {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  ccl::shared_ptr_class<ccl::kvs> store = rank == 0 ? ccl::create_main_kvs() : nullptr;
  ccl::kvs::address_type address = rank == 0 ? store->get_address() : ccl::kvs::address_type();
  MPI_Bcast(address.data(), static_cast<int>(address.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  return ccl::create_communicator(size, rank, rank == 0 ? store : ccl::create_kvs(address));
}

class OneCcl : public race::Contender {
 public:
  [[nodiscard]] int rank() const override { return world_.rank(); }
  [[nodiscard]] int size() const override { return world_.size(); }
  void barrier() override { ccl::barrier(world_).wait(); }

  race::Call prepare(const race::Workload& workload, const race::Buffers& buffers) override {
    const auto type =
        workload.dtype == "bfloat16" ? ccl::datatype::bfloat16 : ccl::datatype::float32;
    const auto sum = ccl::reduction::sum;
    void* in = buffers.in;
    void* out = buffers.out;
    const std::size_t count = workload.count;
    return std::map<std::string, race::Call>{
        {"all_reduce", [=, this](int) { ccl::allreduce(in, in, count, type, sum, world_).wait(); }},
        {"broadcast",
         [=, this](int root) { ccl::broadcast(in, count, type, root, world_).wait(); }},
        {"all_gather", [=, this](int) { ccl::allgather(in, out, count, type, world_).wait(); }},
        {"reduce_scatter",
         [=, this](int) { ccl::reduce_scatter(in, out, count, type, sum, world_).wait(); }},
        {"all_to_all", [=, this](int) { ccl::alltoall(in, out, count, type, world_).wait(); }},
    }[workload.operation];
  }

 private:
  ccl::communicator world_ = connect();
};

}  // namespace

int main(int argc, char** argv) {
  ccl::init();
  MPI_Init(&argc, &argv);
  {
    OneCcl contender;
    race::serve(contender);
  }
  MPI_Finalize();
}
