// An MPI program of one rank. MPI fills a small device allocation, and nothing fills a large one. The host downloads both.
#include <sycl/sycl.hpp>

#include <mpi.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  sycl::queue queue{sycl::cpu_selector_v};
  int host[64] = {7};
  int *blank = sycl::malloc_device<int>(64, queue), *received = sycl::malloc_device<int>(16, queue);
  MPI_Sendrecv(host, 16, MPI_INT, 0, 0, received, 16, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  queue.copy(received, host + 1, 16).wait();
  const bool has_arrived = host[1] == 7 && MPI_Wtick() > 0;
  queue.copy(blank, host, 64).wait();
  sycl::free(blank, queue), sycl::free(received, queue);
  MPI_Finalize();
  return !has_arrived;
}
