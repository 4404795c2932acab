"""The bindings of the compiled core, whose source is in src/."""
