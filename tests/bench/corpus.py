"""Cards' text: words of a made-up language, as often as Zipf's law has them, different for each seed."""

import itertools
import random

SYLLABLES = [a + b for a in "bcdfghklmnprstvz" for b in ("a", "e", "i", "o", "u", "an", "er")]


class Corpus:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.vocabulary = [
            "".join(self.random.choices(SYLLABLES, k=self.random.randint(1, 4))) for _ in range(20_000)
        ]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.vocabulary) + 1)))

    def words(self, count):
        return " ".join(self.random.choices(self.vocabulary, cum_weights=self._weights, k=count))

    def title(self):
        return f"{self.words(5).capitalize()} {self.random.getrandbits(24):x}"

    def body(self):
        """About 200 bytes with its title."""
        return self.words(self.random.randint(15, 35))

    def labels(self):
        """One card in ten has `bug`, and one in a hundred `docs`."""
        return [name for name, share in (("bug", 0.1), ("docs", 0.01)) if self.random.random() < share]

    def start(self):
        """The first three to five letters of a word."""
        return self.words(1)[: self.random.randint(3, 5)]

    def common(self):
        """One of the ten commonest words. With a label, they fill most of a page from 1,000 cards on."""
        return self.random.choice(self.vocabulary[:10])

    def query(self):
        """One or two words, common or rare."""
        return self.words(self.random.randint(1, 2))
