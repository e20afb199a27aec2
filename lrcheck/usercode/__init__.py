"""Other people's code: read it, run it safely enough, call it, and watch its loops."""
