// Declares what the docs' fragments take for granted, so that they can be compiled.

#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <string>
#include <vector>

#include "hocket/hocket.hpp"

void launch_backward_pass(void* stream);
void launch_optimizer(void* stream);
void train_one_step(hocket::Communicator& world, int& step, std::vector<float>& weights);

void fragments(hocket::Communicator& world, int rank, int size, int step, int last,
               std::vector<float>& weights, const hocket::Tensor& gradient,
               const hocket::cuda::Stream& stream) {
#include "fragments.inc"
}
