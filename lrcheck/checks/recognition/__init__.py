"""Tell what each piece of code is, and how to call it, by the values that it computes."""
