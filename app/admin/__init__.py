"""What an administrator can do to a study. Each action works on a locked row, in the caller's transaction."""
