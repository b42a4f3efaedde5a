"""`jobyard doctor`, which checks an installation and changes nothing."""
