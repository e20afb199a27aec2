"""Solvers, and the test of whether they arrived."""
