"""What is measured of the lungs themselves: opacity and emphysema."""
