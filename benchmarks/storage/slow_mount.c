// With LD_PRELOAD, each open and stat of a path under $SLOW_FOLDER takes 5 ms longer.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void delay(const char* path) {
  const char* folder = getenv("SLOW_FOLDER");
  if (folder && strncmp(path, folder, strlen(folder)) == 0) usleep(5000);
}

// No header declares them here, so one form passes on the arguments of all.
#define SLOW(name)                                                \
  int name(const char* path, long second, long third) {           \
    static int (*real)(const char*, long, long);                  \
    if (!real) real = dlsym(RTLD_NEXT, #name);                    \
    delay(path);                                                  \
    return real(path, second, third);                             \
  }

SLOW(open)
SLOW(open64)
SLOW(stat)
SLOW(stat64)
