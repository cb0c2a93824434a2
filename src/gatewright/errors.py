"""This module has the error that Gatewright raises on purpose."""


class GatewrightError(Exception):
    """This error reports bad input or a refused decision: what is wrong and where, and what to do about it."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(f"{message}\n{remedy}" if remedy else message)
        self.message = message
        self.remedy = remedy


class NoGoal(GatewrightError):
    """Nothing gives the run a goal. At a terminal, the command line then has the person write one."""
