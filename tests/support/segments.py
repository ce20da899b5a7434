"""Small tasks whose episodes have sub-tasks."""

import json
import random

from causerie import DialogTeacher, Message

TOPICS = {
    "bank": ["money", "account", "transfer"],
    "cab": ["taxi", "ride", "driver"],
    "inn": ["room", "hotel", "night"],
}
HEADINGS = {"east": [1.0, 0.0], "north": [0.0, 1.0], "west": [-1.0, 0.0]}


def conversation(generator, most=3):
    """As a user might have it: a chat with a sketch, and the truth on the assistant's turns."""
    sketch, turns = generator.sample(sorted(TOPICS), generator.randint(2, most)), []
    for topic in sketch:
        for _ in range(generator.randint(1, 4)):
            asked, told = (" ".join(generator.choices([*TOPICS[topic], "the"], k=4)) for _ in range(2))
            turns += [{"role": "user", "content": asked}, {"role": "assistant", "content": told, "subtask": topic}]
    return {"messages": turns, "sketch": sketch}


def write_conversations(path, count=120, change=lambda record: record):
    generator = random.Random(0)
    path.write_text("".join(json.dumps(change(conversation(generator))) + "\n" for _ in range(count)))
    return str(path)


class Walks(DialogTeacher):
    """Real-valued actions: so many steps in each of a few directions."""

    def setup_data(self, split):
        generator = random.Random(split)
        for _ in range(200 if split == "train" else 20):
            sketch, common = generator.sample(sorted(HEADINGS), 2), {"bounds": [[-2, -2], [2, 2]]}
            for name in sketch:
                for _ in range(generator.randint(1, 4)):
                    action = " ".join(str(each + generator.gauss(0, 0.1)) for each in HEADINGS[name])
                    yield Message(common, state=[generator.random()], labels=action, sketch=sketch, subtask=name)
            yield Message(common, state=[2.0], episode_done=True)


class Runs(DialogTeacher):
    """CompILE's toy strings: three runs, each one to four long, of different symbols out of five."""

    def setup_data(self, split):
        generator = random.Random(split)
        for _ in range(20_000 if split == "train" else 500):
            symbols = [symbol for symbol in generator.sample("abcde", 3) for _ in range(generator.randint(1, 4))]
            for place, symbol in enumerate(symbols, start=1):
                yield Message(labels=symbol, subtask=symbol, episode_done=place == len(symbols))
