"""How long data is kept, and how it is erased, backed up and restored."""
