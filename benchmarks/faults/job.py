"""The trial's script. It leaves files in a folder of the trial's that say what really happened, whatever podplay says."""

import fcntl
import os
import signal
import sys
import time

import unchanged

NUMBER = None  # the launch's, which makes each one an edit
truth, ending, culprit = sys.argv[1:]
run, attempt, me = (os.environ[f"PODPLAY_{name}"] for name in ("RUN", "ATTEMPT", "WORKER"))


def witness(what):
    with open(f"{truth}/{run}.{attempt}.{me}.{what}", "a") as file:
        file.write(f"{NUMBER}\n")


witness("began")
chip = os.open(f"{truth}/chip{me}", os.O_WRONLY | os.O_CREAT)
try:
    fcntl.flock(chip, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    witness("overlapped")
if ending == "stubborn":
    signal.signal(signal.SIGTERM, lambda *_: witness("termed"))
for line in range(30):
    print(me, line, unchanged.FILLING)
    if line % 3 == 0:
        with open(f"{os.environ['PODPLAY_OUTPUT']}/part{line}", "wb") as part:
            part.write(os.urandom(8000))
    if (me, line) == (culprit, 20) and ending == "raises":
        witness("raised")
        raise ValueError("the script's own")
    if (me, line, attempt) == (culprit, 10, "1") and ending == "crashes":
        witness("crashed")
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.03)
witness("late")
while ending in ("held", "stubborn") and not os.path.exists(f"{truth}/open"):
    time.sleep(0.1)
time.sleep(0.1)
witness("ended")
