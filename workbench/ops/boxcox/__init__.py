"""The Box-Cox transform and its inverse."""
