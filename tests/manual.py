"""Finds the examples in the manual and runs their shell commands, for its test and its tool."""

import re
import shlex
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parent.parent
USUAL_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):8000")


@dataclass(frozen=True)
class Block:
    language: str
    manual: bool  # it needs a GPU, a network or an installation, and so is not run
    code: str
    lines: slice  # of the page, without the fences


def blocks(page):
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "fence":
            language, _, mark = token.info.partition(" ")
            first, end = token.map
            yield Block(language, mark == "manual", token.content, slice(first + 1, end - 1))


def commands(code):
    """The words of each command. A backslash or an open quote continues one on the next line."""
    pending = ""
    for line in code.replace("\\\n", "").splitlines(keepends=True):
        pending += line
        try:
            words = shlex.split(pending, comments=True)
        except ValueError:
            continue
        pending = ""
        if words:
            yield words
    assert not pending, f"a quote is not closed: {pending}"


class Shell(ExitStack):
    """Runs commands in the current folder. A server takes a free port, and lives until the exit."""

    address = None

    def localised(self, text):
        """With the address of the latest server in place of the one that the manual shows."""
        assert self.address or not USUAL_ADDRESS.search(text), "no server has been started"
        return USUAL_ADDRESS.sub(lambda _: self.address, text)

    def run(self, words):
        """What the command printed. Raises unless it succeeds."""
        if words[0] == "ctr-serve":
            return self._serve(words)
        if words[0] == "curl":
            words = [*map(self.localised, words), "--fail-with-body", "--noproxy", "*"]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, f"{shlex.join(words)}\n{done.stdout}"
        return done.stdout

    def _serve(self, words):
        server = subprocess.Popen([*words, "--port", "0"], stdout=subprocess.PIPE, text=True)
        self.enter_context(server)
        self.callback(server.terminate)
        announcement = server.stdout.readline()
        _, started, self.address = announcement.strip().partition("http://")
        assert started, f"{shlex.join(words)} did not start"
        return announcement
