"""Sends mail, as jobs of the app `system`."""
