"""ansible-playbook, with the garbage collector slowed down. Its start-up makes many objects that all stay alive."""

import gc
import sys

if __name__ == "__main__":
    gc.set_threshold(200_000, 20, 20)
    sys.argv[0] = "ansible-playbook"
    from ansible.cli.playbook import main

    try:
        main()
    finally:
        gc.freeze()  # or the exit would visit every one of them
