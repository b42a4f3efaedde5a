"""What can be told of the manual without running it."""

import ast
import re
import shlex
import subprocess
import sys

import click

from jobyard_cli.main import jobyard
from tests.manual.pages import FIRST_STEPS, PAGES, README, Page
from tests.support.processes import ROOT


def test_every_page_opens_with_an_example_that_the_tests_run():
    for page in PAGES:
        kinds = [token.type for token in page.tokens if token.level == 0 and token.nesting >= 0]
        assert "fence" in kinds[1:3], f"{page.name}: more than a paragraph comes before the example"
        assert any(block.commands or block.language == "nats" for block in page.example), page.name
        typed = " ".join(command.text for block in page.example for command in block.commands)
        for block in page.example:
            is_used = block.file == "shop.py" or (block.file and block.file in typed)
            assert is_used or block.commands or block.language == "nats", f"{page.name} runs no {block}"


def test_every_relative_link_leads_to_a_file_and_a_heading():
    others = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("examples/*/README.md")]
    pages = [*PAGES, *map(Page, others)]
    anchors, broken = {page.path.resolve(): page.anchors for page in pages}, []
    for page in pages:
        for link in page.links:
            file, _, anchor = link.partition("#")
            target = (page.path.parent / file if file else page.path).resolve()
            if "://" not in link and not (target.exists() and (not anchor or anchor in anchors[target])):
                broken.append(f"{page.path.relative_to(ROOT)}: {link}")
    assert broken == []


def test_every_row_of_a_table_has_as_many_cells_as_its_head():
    for page in PAGES:
        for table in re.findall(r"(?:^\|.*\n)+", page.text.replace("\\|", ""), re.MULTILINE):
            head, *rows = table.splitlines()
            assert [row for row in rows if row.count("|") != head.count("|")] == [], page.name


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/(.*?)\)", "".join(row[1] for row in README.rows("Manual")))
    assert sorted(listed) == sorted(page.name for page in PAGES if page is not README)


def test_the_python_further_down_each_page_compiles():
    for page in PAGES:
        for block in page.blocks:
            if block.language == "python":
                compile(block.text, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def test_every_example_defines_or_imports_each_name_that_it_uses(tmp_path):
    for page in PAGES:
        blocks = [block.text for block in [FIRST_STEPS.blocks[0], *page.blocks] if block.language == "python"]
        (tmp_path / f"{page.path.stem}.py").write_text("\n".join(blocks))
    undefined_names = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F821"]
    found = subprocess.run([*undefined_names, tmp_path], capture_output=True, text=True)
    assert found.returncode == 0, found.stdout


def test_the_command_line_takes_every_command_of_the_manual():
    lines = [command.text for page in PAGES for block in page.blocks for command in block.commands]
    lines += [span for page in PAGES for span in page.code_spans]
    lines = [line.partition(" > ")[0] for line in lines if line.startswith("jobyard ")]
    assert len(lines) > 100
    for line in lines:
        command, words = jobyard, shlex.split(line, comments=True)[1:]
        while isinstance(command, click.Group) and words:
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        # The text names some without their arguments, and others with files that are the reader's.
        try:
            command.make_context(line, words)
        except click.exceptions.Exit:
            assert line.endswith(" --help")
        except (click.BadParameter, click.BadOptionUsage, click.exceptions.NoArgsIsHelpError) as error:
            assert not isinstance(getattr(getattr(error, "param", None), "type", None), click.Choice), line
