"""A task of your own. Try: causerie display_data -t examples/custom_teacher.py:CountingTeacher"""

from collections.abc import Iterator

from causerie import DialogTeacher, Message, register_teacher


@register_teacher("counting")  # Optional: once this file is imported, task="counting" works too.
class CountingTeacher(DialogTeacher):
    def setup_data(self, split: str) -> Iterator[Message]:
        for n in {"train": range(80), "valid": range(80, 90), "test": range(90, 100)}[split]:
            yield Message(text=f"what comes after {n} ?", labels=[f"it is {n + 1}"])
            yield Message(text="and then ?", labels=[f"then {n + 2}"], episode_done=True)
