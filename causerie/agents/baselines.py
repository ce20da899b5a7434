"""Agents that learn nothing, for checking data and for lower bounds."""

import random
from pathlib import Path

from causerie.agents.agent import Agent, BatchAgent
from causerie.core.batch import Batch, Replies
from causerie.core.errors import UserError
from causerie.core.message import Message
from causerie.core.notices import warn_once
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
    path = Path(options.label_candidates_file)
    candidates = tuple(line for _, line in read_lines(path) if line.strip()) if path.is_file() else ()
    if not candidates:
        problem = "is empty" if path.is_file() else "is not a file"
        raise UserError(f"--label-candidates-file {path} {problem}. Give a file with one reply on each line.")
    return candidates


class RandomCandidateAgent(BatchAgent):
    """Ranks the candidates at random."""

    options = CandidateOptions()

    def __init__(self, options: CandidateOptions | None = None) -> None:
        super().__init__(options)
        self._fixed_candidates = read_candidates(self.options)

    def batch_act(self, batch: Batch) -> Replies:
        return Replies(self.id, list(map(self._rank, batch.messages, batch.row_seeds())))

    def _rank(self, message: Message, seed: int) -> Message:
        candidates = list(self._fixed_candidates or message.label_candidates)
        if not candidates:
            warn_once("random_candidate has no candidates to rank. Give some with --label-candidates-file.")
            return Message(text=NO_ANSWER)
        random.Random(seed).shuffle(candidates)
        return Message(text=candidates[0], text_candidates=candidates)
