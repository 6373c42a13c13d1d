// Prints the number of each signal that it gets, until SIGHUP.
#include <signal.h>
#include <stdio.h>

int main(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  for (int got = 0; got != SIGHUP; sigwait(&all, &got)) {
    printf("%d\n", got);
    fflush(stdout);
  }
  return 7;
}
