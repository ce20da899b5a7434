"""`causerie display_model`"""

from causerie.cli.evaluation import EvaluationCommand, PassOptions, in_data_order
from causerie.core.options import option
from causerie.worlds.display import ExchangePrinter


class DisplayModelOptions(PassOptions):
    num_examples: int | None = option(10, "-n", "-ne", limit=True, help="Examples to show, divided among the tasks.")


class DisplayModel(EvaluationCommand):
    options: DisplayModelOptions = DisplayModelOptions()

    def run(self) -> None:
        self.require_generation()
        teacher, wanted = self.evaluation_teacher(), self.options.num_examples
        world = self.evaluation_world(teacher, wanted and -(-wanted // len(teacher.corpora)))
        printer = ExchangePrinter(self.options.view)
        world.evaluate(in_data_order(lambda each: printer.show(each.task, each.message, each.reply)))
