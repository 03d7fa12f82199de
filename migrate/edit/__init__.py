"""Carries out a plan on the text, and decides nothing."""
