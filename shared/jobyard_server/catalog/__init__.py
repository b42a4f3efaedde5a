"""Apps' definitions, with the settings in force."""
