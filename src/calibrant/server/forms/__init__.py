"""Forms: from definitions to the text in their controls, and back."""
