"""The app's actions and their keys. No Textual loads here, since `flow next` prints them."""
