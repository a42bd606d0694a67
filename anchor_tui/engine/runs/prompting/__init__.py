"""What each role is told, and which files it is shown."""
