"""`up --ray`. Only `driver` and `placement` import Ray, in a process of their own."""
