"""What reaches the terminal: the version, and users' text without its control codes."""

import logging
import os
from importlib.metadata import version

import pytest

from spanflow import SpanflowError
from spanflow.cli import output
from spanflow.console import showing_logs, stderr

CODES = "a\x1b]0;title\x07\x1b[2J\x9b"
NAME = CODES + os.fsdecode(b"\x9b")
SHOWN = r"a\x1b]0;title\x07\x1b[2J\x9b\udc9b"


def test_version(cli):
    assert cli("--version") == f"spanflow {version('spanflow')}\n"


def test_lines_cells_and_headers_show_control_codes_as_text(capsys):
    output.print_line(f"{NAME}\rcafé")
    output.print_table([NAME], [[NAME]])
    stderr.print(NAME)
    out, err = capsys.readouterr()
    assert out.startswith(f"{SHOWN} café\n") and out.count(SHOWN) == 3 and err == f"{SHOWN}\n"


def test_so_do_errors_and_the_log_lines_that_go_to_a_workers_terminal(caplog):
    with showing_logs(caplog.handler):
        logging.getLogger("spanflow.data").warning("%s is 100%% unreadable.", f"{NAME}\nError:")
    assert caplog.messages == [f"{SHOWN} Error: is 100% unreadable."]
    assert str(SpanflowError(NAME)) == SHOWN


@pytest.mark.parametrize("arguments", [["versions", CODES], [f"--{CODES}"], [CODES], ["export", NAME, "--out", "x"]])
def test_so_do_mistakes_on_the_command_line(cli, arguments):
    assert cli(*arguments, fails=True).replace("\n", "").isprintable()
