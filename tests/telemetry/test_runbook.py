import re
import shlex

import click

from jobyard_cli.main import jobyard
from tests.support.processes import ROOT


def test_the_command_line_takes_every_command_of_the_runbook():
    text = (ROOT / "docs/runbook.md").read_text()
    lines = re.findall(r"^\$ jobyard (.*)", text, re.MULTILINE) + re.findall(r"`jobyard ([^`]*)`", text)
    assert len(lines) > 20
    for line in lines:
        command, words = jobyard, shlex.split(line.replace(" ID", " 7"), comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        # The text names some without their arguments.
        if words:
            command.make_context(line, words)
