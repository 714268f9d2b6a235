// bin/PROGRAM in the tarball. It starts libexec/PROGRAM with the loader and the
// libraries in lib/, since a program cannot name its loader by a relative path.

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { kPathBytes = PATH_MAX + 64, kCannotRun = 126 };

static int Fail(const char* path) {
  fprintf(stderr,
          PROGRAM
          ": cannot start: %s: %s. Keep bin/, lib/ and libexec/ together\n",
          path, strerror(errno));
  return kCannotRun;
}

int main(int argc, char** argv) {
  // Unlike /proc/self/exe, it is there in an empty root.
  const char* const self = (const char*)getauxval(AT_EXECFN);
  char root[PATH_MAX];
  if (realpath(self, root) == NULL) return Fail(self);
  for (int i = 0; i < 2 && strrchr(root, '/') != NULL; ++i)
    *strrchr(root, '/') = '\0';

  // The loader's file gives the process its name.
  char loader[kPathBytes];
  char program[kPathBytes];
  snprintf(loader, sizeof(loader), "%s/lib/loader/" PROGRAM, root);
  snprintf(program, sizeof(program), "%s/libexec/" PROGRAM, root);
  // In a list of paths, a root with a colon would be taken for two.
  char* const lead[] = {loader,    "--library-path", "$ORIGIN/../lib",
                        "--argv0", argv[0],          program};
  enum { kLead = sizeof(lead) / sizeof(lead[0]) };
  char* arguments[kLead + argc];
  memcpy(arguments, lead, sizeof(lead));
  memcpy(arguments + kLead, argv + 1, argc * sizeof(char*));
  execv(loader, arguments);
  return Fail(loader);
}
