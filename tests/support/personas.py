"""A tiny copy of Persona-Chat, whose utterances reveal a persona without sharing a word with it."""

import random

CLUES = {
    "cats": "meow", "dogs": "woof", "tea": "kettle", "jazz": "trumpet", "snow": "ski", "books": "library",
    "boats": "sail", "chess": "pawn", "bread": "oven", "stars": "telescope", "trains": "ticket", "bees": "honey",
}  # fmt: skip
TINY_ENCODER = {"embedding_size": 24, "ffn_size": 32, "n_heads": 2, "n_layers": 1}


def _dialogue(generator):
    topics = generator.sample(sorted(CLUES), 5)
    own, other = topics[:2], topics[2:]
    lines = [f"your persona: i like {topic} ." for topic in own]
    lines += [f"partner's persona: i like {topic} ." for topic in other]
    heard = [CLUES[topic] for topic in other]
    said = [f"oh , {CLUES[topic]} !" for topic in own] + ["well well well , is that so ?"]
    lines += [f"{text}\t{reply}" for text, reply in zip(heard, said, strict=True)]
    return lines + ["bye\tbye"] * generator.randrange(2)


def write_persona_chat(datapath, dialogues=(60, 10, 4)):
    """Gives the options that name its receiver's task."""
    folder, generator = datapath / "Persona-Chat" / "personachat", random.Random(0)
    folder.mkdir(parents=True)
    for split, count in zip(("train", "valid", "test"), dialogues, strict=True):
        lines = [f"{number} {line}\n" for _ in range(count) for number, line in enumerate(_dialogue(generator), 1)]
        (folder / f"{split}_both_original.txt").write_text("".join(lines), encoding="utf-8")
    return {"task": "personachat:receiver", "datapath": str(datapath)}
