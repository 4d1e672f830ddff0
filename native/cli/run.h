// From the command line's words to a command, and from an error to an exit code.
#pragma once

namespace mmaemu::cli {

enum ExitCode { fine = 0, refused = 1, bad_usage = 2, undecided = 3, nothing_to_test = 4 };

/// Throws only for a fault of the program's own.
int run(int argc, char** argv);

}  // namespace mmaemu::cli
