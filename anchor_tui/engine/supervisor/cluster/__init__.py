"""`up --ray`. Only `liaison`, `joining` and `tasks` import Ray, and in a process of their own."""
