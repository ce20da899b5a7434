"""`causerie multiprocessing_train`"""

from causerie.cli.launcher import Launcher


class MultiprocessingTrain(Launcher):
    launches = "train_model"
