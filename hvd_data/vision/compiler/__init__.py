"""From a transform to a program for the compiled core, and the check that they agree."""
