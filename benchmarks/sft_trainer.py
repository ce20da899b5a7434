"""TRL's side of `benchmarks.fine_tuning`: MODEL TOKENS_FILE SETTINGS_AS_JSON. Prints one line of JSON last."""

import json
import sys
import time

from datasets import Dataset
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer


class Clock(TrainerCallback):
    def on_train_begin(self, *arguments, **keywords):
        self.started = time.perf_counter()

    def on_step_end(self, *arguments, **keywords):
        self.seconds = time.perf_counter() - self.started


def main() -> None:
    model, tokens_file, settings = sys.argv[1:]
    with open(tokens_file) as file:
        data = Dataset.from_list(json.load(file))
    shared = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "optim": "adamw_torch_fused"}
    shared |= {"lr_scheduler_type": "constant", "logging_steps": 1, "save_strategy": "no", "report_to": "none"}
    config = SFTConfig("trl", model_init_kwargs={"dtype": "float32"}, **shared | json.loads(settings))
    clock = Clock()
    trainer = SFTTrainer(model, config, train_dataset=data, callbacks=[clock])
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    print(json.dumps({"losses": losses, "seconds": clock.seconds}))


if __name__ == "__main__":
    main()
