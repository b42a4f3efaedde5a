"""The settings-service: keeps what apps declare, the tokens and the audit log."""
