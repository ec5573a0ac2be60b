"""Automatic outlines of the prostate and the organs around it, from one axial T2."""
