"""The race to equal accuracy, its problems, and the asv suite."""
