"""Follows the Dockerfile's steps in a folder, as far as that goes without a container engine."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.deploy.rendering import DEPLOY, run
from tests.support.processes import ROOT


@dataclass
class Image:
    environment: dict
    folder: Path
    entrypoint: list = field(default_factory=list)
    user: int | None = None


def stages():
    """Each stage's base, and its steps."""
    found = {}
    for line in (DEPLOY / "Dockerfile").read_text().splitlines():
        verb, _, rest = line.partition(" ")
        if verb == "FROM":
            base, _, name = rest.split()
            found[name] = base, (steps := [])
        elif verb.isupper():
            steps.append((verb, rest))
    return found


def unbuilt(target):
    """The image's app and entry point, with this checkout's Jobyard in place of an installed one."""
    entrypoint = json.loads(dict(stages()["runtime"][1])["ENTRYPOINT"])
    folder = DEPLOY / "example" if target == "jobyard-example" else Path("/")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return Image({"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}, folder, entrypoint)


def build(root, python):
    """Every stage's image. They share `root`, because an environment works only where it was made."""
    tools, images = root / "tools", {}
    tools.mkdir()
    (tools / "python").symlink_to(python)
    (tools / "uv").symlink_to(os.environ.get("UV") or shutil.which("uv") or ROOT / ".tools/bin/uv")
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for name, (base, steps) in stages().items():
        parent = images.get(base) or Image({"PATH": f"{tools}:{os.defpath}"}, root)
        images[name] = image = Image(dict(parent.environment), parent.folder, parent.entrypoint, parent.user)
        for verb, rest in steps:
            words = re.sub(r"(?<![^ =])/", f"{root}/", rest).split()
            if verb == "WORKDIR":
                image.folder = Path(words[0])
                image.folder.mkdir()
            elif verb == "ENV":
                pairs = (word.replace("$PATH", image.environment["PATH"]).split("=") for word in words)
                image.environment.update(pairs)
            elif verb == "COPY" and words[0].startswith("--from="):
                assert (words[1], Path(words[1]).exists()) == (words[2], True)
            elif verb == "COPY":
                for source in words[:-1]:
                    assert any(Path(source).is_relative_to(each) for each in sent), f"{source} is ignored"
                    copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                    copy(ROOT / source, image.folder / words[-1])
            elif verb == "RUN" and not rest.startswith("pip install"):
                # Not the step that installs uv, since the tests have theirs.
                variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
                run("sh", "-c", rest, cwd=image.folder, env=variables | image.environment, umask=0o022)
            elif verb == "USER":
                image.user = int(rest.partition(":")[0])
            elif verb == "ENTRYPOINT":
                image.entrypoint = json.loads(rest)
    shutil.rmtree(images["build"].folder)
    return images
