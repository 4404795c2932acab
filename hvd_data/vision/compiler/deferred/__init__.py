"""The deferred picture: a Pillow image that notes edits, which the core makes when it must."""
