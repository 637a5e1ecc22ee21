"""The Box-Cox dashboard."""
