"""What runs on the controller. Private to podplay."""

from . import bytecode

bytecode.keep(__name__.rpartition(".")[0])
