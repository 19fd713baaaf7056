"""The reference interpreter: what a shader must give, how far a device may stray from that, and what is undefined."""
