"""Pictures: decoding them, the transforms that torchvision lacks, and the compiler."""
