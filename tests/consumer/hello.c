/* Says whether it is traced, and runs its argument, which spares this project a SYCL compiler. */
#include <stdio.h>
#include <stdlib.h>
#include <urscope.h>

int main(int argc, char **argv) {
  int status;
  urscope_range_push("child");
  status = argc > 1 ? system(argv[1]) : 0;
  urscope_range_pop();
  printf("tracing: %d\n", urscope_is_tracing());
  return status != 0;
}
