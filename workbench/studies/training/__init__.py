"""The user's own model: its runs, what is wrong with them, and the rates that suit it."""
