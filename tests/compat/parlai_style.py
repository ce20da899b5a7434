"""Classes as one writes them for ParlAI. Only the import is ours."""

import json
import os

from causerie.compat import Agent, DatatypeHelper, DialogTeacher, FixedDialogTeacher, Message, PathManager


class QuizTeacher(DialogTeacher):
    @classmethod
    def add_cmdline_args(cls, parser, partial_opt=None):
        super().add_cmdline_args(parser, partial_opt)
        group = parser.add_argument_group("Quiz")
        group.add_argument("--shout", "-sh", type="bool", default=False, help="Ask in capitals.")
        group.add_argument("--mark", choices=["?", "!"], default="?", hidden=True)
        return parser

    def __init__(self, opt, shared=None):
        self.id = "quiz"
        # Names that our own teachers use for other things.
        self.task, self.options = opt["task"], ["yes", "no"]
        opt["datafile"] = os.path.join(opt["datapath"], DatatypeHelper.fold(opt["datatype"]) + ".json")
        super().__init__(opt, shared)

    def label_candidates(self):
        return self.options

    def setup_data(self, path):
        with PathManager.open(path) as file:
            for word in json.load(file):
                question = word + self.opt["mark"]
                yield (question.upper() if self.opt["shout"] else question, ["yes"], 1), True
                yield {"text": f"{word} again", "label": word, "topic": word}, False


class CountingTeacher(FixedDialogTeacher):
    def __init__(self, opt, shared=None):
        super().__init__(opt, shared)
        self.numbers = shared["numbers"] if shared else {"short": [0], "long": [0, 1]}[opt["task"].split(":")[-1]]
        self.reset()

    def share(self):
        return {**super().share(), "numbers": self.numbers}

    def num_episodes(self):
        return len(self.numbers)

    def num_examples(self):
        return 2 * len(self.numbers)

    def get(self, episode_idx, entry_idx=0):
        number = self.numbers[episode_idx] + entry_idx
        return Message({"text": f"after {number}", "labels": [str(number + 1)], "episode_done": entry_idx == 1})

    def act(self):
        message = super().act()
        message.force_set("text", message["text"] + " ?")
        return message


class MemoryAgent(Agent):
    @classmethod
    def add_cmdline_args(cls, parser, partial_opt=None):
        parser.add_argument("--shrug", type=str, default="no idea")
        return parser

    def __init__(self, opt, shared=None):
        super().__init__(opt, shared)
        self.id = "Memory"
        self.reset()
        if opt.get("model_file") and PathManager.exists(opt["model_file"] + ".json"):
            with PathManager.open(opt["model_file"] + ".json") as file:
                self.known = json.load(file)

    def reset(self):
        super().reset()
        self.known = {}

    def act(self):
        heard = self.observation
        if "labels" in heard:
            self.known[heard["text"]] = heard["labels"][0]
        return {"id": self.getID(), "text": self.known.get(heard["text"], self.opt["shrug"])}

    def save(self, path=None):
        with PathManager.open(path + ".json", "w") as file:
            json.dump(self.known, file)
