"""The child processes in which plain `def` handlers run: the executor's side, and their own."""
