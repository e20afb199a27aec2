"""What must hold. A property takes the trial, a part and a case, and returns None or its evidence."""
