"""Text that databases tend to refuse or to alter."""

AWKWARD = "NUL \x00, lone \ud83d and \udc00, 😀, \\u0000, 100%, \"quoted\", 'single', \\ and\r\na line"
