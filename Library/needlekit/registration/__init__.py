"""Registers one scan onto another, rigidly or deformably."""
