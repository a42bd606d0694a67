"""`plan import`: drafts from files, standard input and issues."""
