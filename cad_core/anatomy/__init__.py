"""The lungs and what lies around them."""
