"""Lanes, in which jobs run one at a time and in order."""
