"""A command on a real terminal."""

import os
import select
import subprocess

import pytest


class Terminal:
    def __init__(self, argv, env, cwd=None):
        self.fd, theirs = pytest.importorskip("pty").openpty()
        # With no controlling terminal, getpass uses stdin instead of the terminal that runs the tests.
        self.process = subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
        )
        os.close(theirs)
        self.unread = ""

    def expect(self, text):
        """What was printed up to `text`."""
        while text not in self.unread:
            assert select.select([self.fd], [], [], 60)[0], f"no {text!r} in: {self.unread}"
            try:
                self.unread += os.read(self.fd, 65536).decode(errors="replace")
            except OSError:
                raise AssertionError(f"it ended without {text!r}: {self.unread}") from None
        before, _, self.unread = self.unread.partition(text)
        return before

    def answer(self, prompt, text):
        before = self.expect(prompt)
        os.write(self.fd, f"{text}\n".encode())
        return before

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.kill()
        self.process.wait(60)
        os.close(self.fd)
