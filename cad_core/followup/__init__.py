"""Setting a scan against an earlier one of the same patient."""
