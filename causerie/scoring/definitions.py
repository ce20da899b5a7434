"""What each number in a report means. Report files carry these, so that they can be read on their own."""

from collections.abc import Iterable

_NORMALISED = "after lower-casing and dropping punctuation and articles"

DEFINITIONS = {
    "exs": "Examples with a label.",
    "accuracy": f"Share of replies equal to a label, {_NORMALISED}.",
    "precision": f"Share of a reply's words that are in the label, {_NORMALISED}; mean over examples.",
    "recall": f"Share of a label's words that are in the reply, {_NORMALISED}; mean over examples.",
    "f1": "Harmonic mean of a reply's precision and recall, for the best label; mean over examples.",
    **{
        f"bleu-{order}": f"Sentence BLEU up to {order}-grams, {_NORMALISED}; mean over examples."
        for order in range(1, 5)
    },
    "rouge_1": "Recall of the label's stemmed words; mean over examples.",
    "rouge_2": "Recall of the label's stemmed word pairs; mean over examples.",
    "rouge_L": "Longest common subsequence of stemmed words over the label's length; mean over examples.",
    **{f"intradistinct-{n}": f"Share of different {n}-grams within a reply; mean over examples." for n in (1, 2)},
    **{f"interdistinct-{n}": f"Share of different {n}-grams over all replies." for n in (1, 2)},
    **{f"hits@{k}": f"Share of examples with a label among the first {k} candidates." for k in (1, 5, 10, 100)},
    "sampled_cands": "Candidates of an example. They were sampled, so hits@k is not that of a published benchmark.",
    "loss": "Negative log-likelihood of a label token in nats, the end token included; mean over tokens.",
    "ppl": "exp(loss). It is per token of the model's own dictionary, so it compares only within one dictionary.",
    "token_acc": "Share of label tokens that the model ranks first, given the label so far.",
    "token_em": "Share of labels whose every token the model ranks first.",
    "clen": "Tokens of context before truncation; mean over examples.",
    "ctrunc": "Share of contexts that were truncated.",
    "ctrunclen": "Tokens cut from a context; mean over examples.",
    "llen": "Tokens of a label before truncation; mean over examples.",
    "ltrunc": "Share of labels that were truncated.",
    "ltrunclen": "Tokens cut from a label; mean over examples.",
    "gen_n_toks": "Tokens of a generated reply, its start and end tokens included.",
    "share": "A task's share of the training examples since the last log.",
    "exps": "Examples a second.",
    "ctpb": "Context tokens read in a batch.",
    "ctps": "Context tokens read a second.",
    "ltpb": "Label tokens in a batch.",
    "ltps": "Label tokens a second.",
    "tpb": "Context and label tokens in a batch.",
    "tps": "Context and label tokens a second.",
    "ups": "Updates a second.",
    "gnorm": "Gradient norm before clipping; mean over updates.",
    "clip": "Share of updates whose gradient was clipped.",
    "lr": "Learning rate of the last update.",
    "total_train_updates": "Updates since training began.",
}


def definitions_for(keys: Iterable[str]) -> dict[str, str]:
    names = (key.rpartition("/")[2] for key in keys)
    return {name: DEFINITIONS[name] for name in names if name in DEFINITIONS}
