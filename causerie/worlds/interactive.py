"""A person and an agent, taking turns."""

from collections.abc import Iterator

from causerie.agents.agent import Agent, checked_reply
from causerie.agents.human import HumanAgent
from causerie.worlds.display import format_fields, paint, warn_of_unseen
from causerie.worlds.transcript import Exchange, Transcript


class InteractiveWorld:
    def __init__(
        self,
        human: HumanAgent,
        agent: Agent,
        personas: Iterator[str],
        *,
        transcript: Transcript | None = None,
        single_turn: bool = False,
        fields: tuple[str, ...] = (),
    ) -> None:
        """Each conversation takes the next of `personas` as the agent's pinned context."""
        self._human = human
        self._agent = agent
        self._personas = personas
        self._transcript = transcript
        self._single_turn = single_turn
        self._fields = fields
        self._turns = 0
        self._unsent_persona = self._shown_persona = ""
        self._begin_conversation()

    def parley(self) -> None:
        message = self._human.act()
        if "text" in message:
            message = message.replace(pinned=self._unsent_persona or None)
            self._unsent_persona = ""
            self._agent.observe(message)
            reply = checked_reply(self._agent, self._agent.act())
            self._human.observe(reply)
            warn_of_unseen("--display-add-fields", self._fields, set(reply))
            for line in format_fields(reply, self._fields):
                print(line)
            if self._transcript:
                self._transcript.add(Exchange("interactive", self._turns, message, reply))
            self._turns += 1
        if (message.episode_done or self._single_turn) and not self._human.has_left:
            if message.episode_done:
                print(paint("A new conversation begins.", "aside"))
            self._begin_conversation()

    def _begin_conversation(self) -> None:
        self._agent.reset()
        if self._transcript:
            self._transcript.end_episode()
        self._unsent_persona = next(self._personas)
        if self._unsent_persona != self._shown_persona:
            self._shown_persona = self._unsent_persona
            print(paint(self._shown_persona, "aside"))
