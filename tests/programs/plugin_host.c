// Loads a library as Python does, calls its `run` with a number, and says whether `dlclose` has unloaded it.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) return 1;
  ((void (*)(int))dlsym(library, "run"))(atoi(arguments[2]));
  dlclose(library);
  puts(dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD) ? "loaded" : "unloaded");
}
