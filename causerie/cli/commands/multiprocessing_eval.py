"""`causerie multiprocessing_eval`"""

from causerie.cli.launcher import Launcher


class MultiprocessingEval(Launcher):
    launches = "eval_model"
