"""Kinds that give control flow another shape: switches, wrappers, deep exits and rebuilt loops."""
