"""An agent of your own. Try: causerie interactive -m examples/custom_agent.py:ShoutAgent"""

from causerie import Agent, Message, register_agent


@register_agent("shout")  # Optional: once this file is imported, model="shout" works too.
class ShoutAgent(Agent):
    def act(self) -> Message:
        return Message(text=self.observation.text.upper())
