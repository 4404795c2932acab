"""Building Horovod for the torch, compiler and CMake that are here."""
