"""Why a task or a setting is refused. This is a separate file so that the keeper need not import numpy."""


class NotApplicable(Exception):
    """The hardware lacks what the task needs. This counts neither as passed nor as untested."""


class Skipped(Exception):
    """The task could run here if something were installed or allowed. The message says what."""


class OverBudget(Skipped):
    """The GPU's own power limit is in order, but that of another in its balance could not be lowered."""
