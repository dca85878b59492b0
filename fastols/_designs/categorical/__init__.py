"""Passes over an X that has dummies, whose work does not grow with the number of levels."""
