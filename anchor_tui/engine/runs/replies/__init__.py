"""What a reply says besides its edits."""
