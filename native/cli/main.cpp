#include <cstdio>
#include <exception>

#include "cli/run.h"

int main(int argc, char** argv) {
  using namespace mmaemu::cli;
  try {
    const int code = run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
    std::perror("mmaemu: cannot write to standard output");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mmaemu: internal error: %s\n", error.what());
  }
  return bad_usage;
}
