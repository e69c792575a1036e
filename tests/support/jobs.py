"""Scripts that several tests run."""

import os
import textwrap

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for namespaces or a second user")

_START = "import os, signal, subprocess, sys, time\nme = int(os.environ['PODPLAY_WORKER'])\n"


def script(body):
    return _START + textwrap.dedent(body)


# Like JAX, it lives through SIGTERM.
STUBBORN = script("""
    signal.signal(signal.SIGTERM, lambda *_: print("got TERM"))
    print("up")
    time.sleep(600)
""")

CHECKPOINTING = script("""
    def save(*_):
        time.sleep(1)
        print("saved")
        sys.exit(0)
    signal.signal(signal.SIGTERM, save)
    print("up")
    time.sleep(600)
""")

# Runs until the file that it is given exists.
GATED = script("""
    print("up")
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
""")

# Gradient descent on x squared, which a rate above 1 takes to NaN.
TRAINS = script("""
    rate, x = float(sys.argv[sys.argv.index("--lr") + 1]), 1.0
    for step in range(1, int(sys.argv[sys.argv.index("--steps") + 1]) + 1):
        x -= rate * 2 * x
        print(f"step {step} loss {x * x if abs(x) < 100 else 'nan'} val_loss=0.0", flush=True)
        time.sleep(600 if abs(x) > 100 else 0)
""")
