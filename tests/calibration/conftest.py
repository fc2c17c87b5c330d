from support.study import study  # noqa: F401
