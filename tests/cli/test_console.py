"""What is printed depends on who reads it."""

import sys

import pytest

from reconciler.cli.console import finish
from reconciler.model.outcome import Outcome, Problem


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_pods_log_is_printed_to_a_terminal_and_not_to_a_ci_log(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    error = Problem("it crashes", output=("log: cannot reach db with password walrus",))
    with pytest.raises(SystemExit):
        finish([Outcome("shop", "", "failed", errors=(error,))], "text")
    printed = capsys.readouterr().out
    assert ("it crashes" in printed, "walrus" in printed) == (True, is_terminal)
