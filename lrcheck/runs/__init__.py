"""Watch the training runs that a user makes on their own data, and diagnose each."""
