"""Turns a DIEN or DIN that another library trained into a bundle. No peer is imported here."""
