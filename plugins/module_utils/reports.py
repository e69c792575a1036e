"""Takes what the bootstrap reports from inside a task's interpreters into the task's part of the record."""

from __future__ import annotations

from .masking import Masker
from .protocol.wire import Json

_FACTS = ("process", "peer", "backend", "profiling")


class Reports:
    def __init__(self, entry: Json, secrets: list[bytes], line: Json | None) -> None:
        self.interpreters: list[int] = []
        self._entry = entry
        self._secrets = secrets
        self._line = line
        self._undecided: Json | None = None  # the failure of a line's latest Python, which the shell may forgive

    def hear(self, message: Json, stopping: bool) -> str | None:
        """Returns how the task has failed, if the message says that it has."""
        if "interpreter" in message:
            self.interpreters.append(message["interpreter"])
            self._undecided = None
        self._entry.update({key: message[key] for key in _FACTS if key in message})
        if "error" in message and "failure" not in self._entry:
            error = self._masked(message["error"])
            if "failure" in message:
                self._entry["error"] = error
            elif self._line and self._line["forgives"]:  # so that its traceback is not blamed for what fails next
                self._undecided = {"how": "exit", "error": {"code": error["code"], "text": ""}}
            elif not stopping:  # by then there is no shell to go on
                self._undecided = {"how": message["how"], "error": error}
                self._entry["passed_over"] = error["text"].partition("\n")[0][:200] or f"exit code {error['code']}"
        return message.get("failure")

    def ended(self, code: int) -> str:
        """How a task has failed that ended with this code."""
        if self._undecided and self._undecided["error"]["code"] == code and "failure" not in self._entry:
            self._entry["error"] = self._undecided["error"]
            self._entry.pop("passed_over", None)
            return str(self._undecided["how"])
        return "signal" if code < 0 else "exit"

    def _masked(self, error: Json) -> Json:
        def mask(key: str, text: str) -> str:
            masker = Masker(self._secrets)
            masked = masker.feed(text.encode(errors="backslashreplace"))
            # What the masker holds back of a text that was cut may be the first half of a secret.
            return (masked if key in error["cut"] else masked + masker.flush()).decode(errors="replace")

        return {key: mask(key, value) if isinstance(value, str) else value for key, value in error.items()}
