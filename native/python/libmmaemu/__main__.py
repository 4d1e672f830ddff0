"""The `mmaemu` command, which the package carries."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "mmaemu")
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["mmaemu", *sys.argv[1:]])


if __name__ == "__main__":
    main()
