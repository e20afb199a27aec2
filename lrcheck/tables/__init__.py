"""From a user's file to numbers, with an account of what was used."""
