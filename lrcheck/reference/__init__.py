"""The truth that methods are held to: the certified optimum, or the reason why there is none."""
