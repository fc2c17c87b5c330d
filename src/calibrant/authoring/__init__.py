"""Getting definitions right before they run: lint, known rows, drafts, previews, and edits over HTTP."""
