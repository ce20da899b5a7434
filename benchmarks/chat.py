"""Run by either side's Python: time a greedy chat. Arguments: package, model file, file of things to say."""

import importlib
import json
import sys
import time

WARM_UP_TURNS = 10
TURNS_IN_A_CONVERSATION = 10


def main(package: str, model_file: str, script: str) -> None:
    home = importlib.import_module("parlai.core.agents" if package == "parlai" else package)
    options = {"skip_generation": False, "inference": "greedy"}
    agent = home.create_agent_from_model_file(model_file, options)
    seconds, replies = 0.0, []
    with open(script, encoding="utf-8") as file:
        lines = json.load(file)
    for turn, line in enumerate(lines, start=1):
        started = time.perf_counter()
        agent.observe({"text": line, "episode_done": turn % TURNS_IN_A_CONVERSATION == 0})
        reply = agent.act()["text"]
        if turn > WARM_UP_TURNS:
            seconds += time.perf_counter() - started
            replies.append(reply)
    tokens = sum(len(reply.split(" ")) + 1 for reply in replies)
    print(json.dumps({"milliseconds_per_token": 1000 * seconds / tokens, "replies": replies}))


if __name__ == "__main__":
    main(*sys.argv[1:])
