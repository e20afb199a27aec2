"""Why gradient descent converges or diverges."""
