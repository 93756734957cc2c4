"""LIDC-IDRI as it is published, turned into the layout that training and scoring read."""
