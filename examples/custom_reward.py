"""causerie train_model --world selfplay --init-model MODEL -t TASK --reward custom_reward:asks"""

from causerie import Dialog, Message


def asks(dialog: Dialog, reply: Message) -> float:
    """Pays for a question, unless the last thing heard was one."""
    return float("?" in reply.text and "?" not in dialog.turns[-1].text)
