// An MPI program. Rank 1 makes no UR call, rank 2 does far more work, and the rank that the argument names dies.
#include "kernels.hpp"

#include <csignal>
#include <mpi.h>

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank != 1) {
    sycl::queue queue{sycl::cpu_selector_v};
    const sycl::kernel kernel = Kernels(queue)["known"];
    int *data = sycl::malloc_shared<int>(4, queue);
    for (int round = 0; round < (rank == 2 ? 300 : 3); round++) launch(queue, kernel, 1, data).wait();
    sycl::free(data, queue);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (argc > 1 && rank == std::atoi(argv[1])) std::raise(SIGKILL);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
