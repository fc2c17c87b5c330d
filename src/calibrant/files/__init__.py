"""Text and YAML files, with errors that name the file and the line."""
