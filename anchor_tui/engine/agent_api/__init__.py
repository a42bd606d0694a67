"""What an outside agent may ask of a project and of its fleet."""
