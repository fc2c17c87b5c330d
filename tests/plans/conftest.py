from support.bot import bot  # noqa: F401
