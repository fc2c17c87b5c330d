"""The web app and its JSON API: parse, call a use case, display."""
