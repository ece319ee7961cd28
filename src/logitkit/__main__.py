"""The program: `logitkit`, or `python -m logitkit`."""

import atexit
import gc


def run() -> None:
    # pandas and SciPy make many lasting objects. Searching those for garbage, while they load
    # and again at exit, would be much of a small fit's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from logitkit.cli import main

    main()


if __name__ == "__main__":
    run()
