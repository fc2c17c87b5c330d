"""Messages for the user from code that must not print. Front ends show them; libraries may ignore them."""

import logging

notices = logging.getLogger("calibrant")
