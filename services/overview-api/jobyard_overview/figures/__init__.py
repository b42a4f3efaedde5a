"""Reads the figures and the error groups that `jobyard_server.figures` counts, and keeps them current."""
