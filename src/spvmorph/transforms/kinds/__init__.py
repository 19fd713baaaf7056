"""One package a family. Every module here is loaded, so a kind needs no registration."""
