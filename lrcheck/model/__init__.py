"""What is minimised: a design, a family and a penalty behind one objective."""
