"""The manual's pages, and the examples in them.

A block whose first line is `# NAME.EXT` or `# Add to NAME.EXT` is that file's text. In a `console` block, the
lines below a command are among those that it prints, with `...` for any text.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.processes import ROOT

# These two are walked through from top to bottom.
_RUN_WHOLE = ("README.md", "first-steps.md")


@dataclass
class Command:
    text: str
    shown: list[str]

    @property
    def goes_on(self):
        return "until Ctrl-C" in self.text

    def missing_from(self, output):
        """The first shown line that the output lacks, in their order. Widths of columns do not count."""
        lines = (" ".join(line.split()) for line in output.splitlines())
        for shown in self.shown:
            pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
            if not any(re.fullmatch(pattern, line) for line in lines):
                return shown
        return None


@dataclass
class Block:
    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"# (?:Add to )?(\w+\.\w+)\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        found = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, re.MULTILINE)
        return [Command(text, shown.splitlines()) for text, shown in found if self.language == "console"]


class Page:
    def __init__(self, path: Path):
        self.path, self.name, self.text = path, path.name, path.read_text()
        self.tokens = MarkdownIt().enable("table").parse(self.text)
        self.blocks = _blocks(self.tokens)

    @property
    def example(self):
        """The blocks that the tests run: those above the first section."""
        if self.name in _RUN_WHOLE:
            return self.blocks
        return _blocks(self.tokens[: next(n for n, token in enumerate(self.tokens) if token.tag == "h2")])

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = [self.tokens[n + 1].content for n, t in enumerate(self.tokens) if t.type == "heading_open"]
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    @property
    def links(self):
        return [t.attrs.get("href") or t.attrs["src"] for t in self._inline("link_open", "image")]

    @property
    def code_spans(self):
        return [token.content for token in self._inline("code_inline")]

    def rows(self, heading):
        """The cells of the tables directly under a heading, without the tables' heads."""
        section = re.split(r"\n#+ ", self.text.split(f"# {heading}\n")[1])[0]
        bodies = re.findall(r"^\|---.*\n((?:\|.*\n)+)", section, re.MULTILINE)
        return [[cell.strip() for cell in row.split("|")[1:-1]] for row in "".join(bodies).splitlines()]

    def _inline(self, *types):
        return [child for token in self.tokens for child in token.children or () if child.type in types]


def _blocks(tokens):
    return [Block(token.info, token.content) for token in tokens if token.type == "fence"]


README, FIRST_STEPS = Page(ROOT / "README.md"), Page(ROOT / "docs/first-steps.md")
PAGES = [README, FIRST_STEPS, *(Page(p) for p in sorted(ROOT.glob("docs/*.md")) if p != FIRST_STEPS.path)]
