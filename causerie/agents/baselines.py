"""Agents that learn nothing, for checking data and for lower bounds."""

import random
from pathlib import Path

from causerie.agents.agent import Agent
from causerie.core.message import Message
from causerie.core.options import Options, option
from causerie.data.formats.text import read_lines

NO_ANSWER = "I don't know."


class RepeatLabelAgent(Agent):
    """Replies with the first label."""

    def act(self) -> Message:
        answers = self.observation.answers
        return Message(id=self.id, text=answers[0] if answers else NO_ANSWER)


class RepeatQueryAgent(Agent):
    """Replies with the last line that it heard."""

    def act(self) -> Message:
        return Message(id=self.id, text=self.observation.text.rpartition("\n")[2] or "Nothing to repeat yet.")


class FixedResponseOptions(Options):
    """Fixed response"""

    fixed_response: str = option(NO_ANSWER, "-fr", help="The reply to everything.")


class FixedResponseAgent(Agent):
    """Always gives the same reply."""

    options = FixedResponseOptions()

    def act(self) -> Message:
        return Message(id=self.id, text=self.options.fixed_response)


class CandidateOptions(Options):
    """Candidates"""

    label_candidates_file: str | None = option(
        None, help="Replies to choose from, one a line, in place of each example's own."
    )


def read_candidates(options: CandidateOptions) -> tuple[str, ...]:
    if options.label_candidates_file is None:
        return ()
    return tuple(line for _, line in read_lines(Path(options.label_candidates_file)) if line.strip())


class RandomCandidateAgent(Agent):
    """Ranks the candidates at random."""

    options = CandidateOptions()

    def __init__(self, options: CandidateOptions | None = None) -> None:
        super().__init__(options)
        self._fixed_candidates = read_candidates(self.options)

    def act(self) -> Message:
        candidates = list(self._fixed_candidates or self.observation.label_candidates)
        if not candidates:
            return Message(id=self.id, text=NO_ANSWER)
        random.shuffle(candidates)
        return Message(id=self.id, text=candidates[0], text_candidates=candidates)
