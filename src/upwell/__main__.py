"""Where the `upwell` command starts."""

import gc
import sys

from upwell.cli import interrupts


def main() -> None:
    # Imports make most of a short command's objects. Collecting among them, now or at exit, only takes time.
    gc.set_threshold(1_000_000)
    try:
        interrupts.watch()
        from upwell.cli.main import run

        run()
    except KeyboardInterrupt:
        sys.exit(interrupts.INTERRUPTED)
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
