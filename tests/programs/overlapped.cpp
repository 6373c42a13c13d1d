// `overlapped`: the host works on the second half of an allocation while a fill has the first. With MPI it sends there too.
// With an argument, it also uses the first half.
#include <sycl/sycl.hpp>

#include <CL/cl.h>
#if __has_include(<mpi.h>)
#include <mpi.h>
#endif

int main(int argc, char **argv) {
  constexpr int HALF = 1 << 18;
  sycl::queue queue{sycl::cpu_selector_v};
  int *cells = sycl::malloc_shared<int>(2 * HALF, queue), *free_half = cells + HALF, rank = 0;
  std::fill_n(free_half, HALF, 7);
#ifdef MPI_VERSION
  MPI_Init(&argc, &argv), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
  queue.fill(cells, 1, HALF);
#ifdef MPI_VERSION
  if (rank == 0) MPI_Send(argc > 1 ? cells : free_half, HALF, MPI_INT, 1, 0, MPI_COMM_WORLD); // line of send
  if (rank == 1) MPI_Recv(free_half, HALF, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  queue.wait(), MPI_Finalize();
#else
  free_half[1] += argc > 1 ? cells[1] : 0;
  // It waits where UR cannot see.
  clFinish(sycl::get_native<sycl::backend::opencl>(queue));
#endif
  printf("%d %d\n", cells[2], free_half[HALF - 1]);
  sycl::free(cells, queue);
}
