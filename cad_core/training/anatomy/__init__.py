"""Training the model of the chest on a few labelled scans, each shown as many other patients."""
