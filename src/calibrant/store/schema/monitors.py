"""Tables for live monitors."""
