// Loads the onnxruntime library as a server would, on whatever CPU this is run or emulated.
#include <dlfcn.h>

#include <cstdio>

int main(int, char** arguments) {
  void* library = dlopen(arguments[1], RTLD_NOW);
  if (library && dlsym(library, "RegisterCustomOps")) return 0;
  std::fprintf(stderr, "%s\n", dlerror());
  return 1;
}
