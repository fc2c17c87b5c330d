"""Tables for accounts, and for what workers share."""
