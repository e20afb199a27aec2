"""The methods. Each makes a claim, and none verifies it."""
