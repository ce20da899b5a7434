"""`causerie display_model`"""

from causerie.cli.evaluation import EvaluationCommand, PassOptions, in_data_order
from causerie.core.errors import UserError
from causerie.core.options import option
from causerie.scoring.selection import TOTAL, names_total
from causerie.teachers.task import MarkingOptions
from causerie.worlds.display import ExchangePrinter
from causerie.worlds.transcript import Exchange


class DisplayModelOptions(PassOptions):
    num_examples: int | None = option(10, "-n", "-ne", limit=True, help="Examples to show, divided among the tasks.")


class DisplayModel(EvaluationCommand):
    options: DisplayModelOptions = DisplayModelOptions()

    def resolve(self) -> None:
        super().resolve()
        self.refuse_idle(MarkingOptions(), "here, as there is no report. Use eval_model.", "aggregate_micro")
        if names_total(self.options.marking.metrics):
            raise UserError(f"--metrics {TOTAL} belongs to a whole report, and there is none here. Use eval_model.")
        if not (self.options.view.verbose or "metrics" in self.options.view.fields):
            self.refuse_idle(MarkingOptions(), "unless they are shown. Add --display-add-fields metrics.")

    def run(self) -> None:
        self.require_generation()
        teacher, wanted = self.evaluation_teacher(), self.options.num_examples
        tasks = [corpus.name for corpus in teacher.corpora]
        shares = {task: len(range(index, wanted, len(tasks))) for index, task in enumerate(tasks)} if wanted else {}
        world = self.evaluation_world(teacher, max(shares.values(), default=None))
        printer = self.cleanup.enter_context(ExchangePrinter(self.options.view))

        def show(each: Exchange) -> None:
            if not shares or each.row < shares[each.task]:
                printer.show(each.task, each.message, each.reply)

        world.evaluate(in_data_order(show))
