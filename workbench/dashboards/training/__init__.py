"""/training: a network that trains live, and what is wrong with it."""
