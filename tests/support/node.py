"""Node.js packages for the tests."""

import subprocess


def npm_ci(folder):
    """Installs what the folder's lock file names, unless it is there."""
    for command in ("ls", "ci --prefer-offline --ignore-scripts --no-audit --no-fund"):
        done = subprocess.run(["npm", *command.split()], cwd=folder, capture_output=True, text=True)
        if done.returncode == 0:
            return folder / "node_modules"
    raise AssertionError(done.stderr)
