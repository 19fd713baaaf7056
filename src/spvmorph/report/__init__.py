"""The files of a hunt's folder that people and scripts read."""
