"""`workbench serve`: the processes, the routes, the password, and a teacher's files."""
