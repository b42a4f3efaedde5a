"""Node.js packages for the tests."""

import subprocess


def npm_ci(folder):
    """Installs what the folder's lock file names."""
    done = subprocess.run(
        ["npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder / "node_modules"
