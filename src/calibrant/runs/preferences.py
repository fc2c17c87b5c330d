"""What a pairwise metric's rows add up to."""

from dataclasses import dataclass
from typing import Any

from calibrant.core.formats import percent
from calibrant.core.summary import MetricSummary
from calibrant.stats.paired import SIGNIFICANCE
from calibrant.stats.rates import paired_change_p_value


@dataclass(frozen=True)
class Preferences:
    summary: MetricSummary

    def _count(self, *tags: str) -> int:
        return sum(self.summary.tags.get(tag, 0) for tag in tags)

    def _share(self, tag: str, *others: str) -> float | None:
        return self._count(tag) / total if (total := self._count(tag, *others)) else None

    @property
    def favoured_place(self) -> str | None:
        """`first` or `second`, if the judge picks by place more than chance would."""
        first, second = self._count("picked_first"), self._count("picked_second")
        is_real = paired_change_p_value(first, second) < SIGNIFICANCE or not self._count("orders_agree")
        return ("first" if first > second else "second") if is_real and first != second else None

    @property
    def is_mostly_by_place(self) -> bool:
        """Then its ties say that the judge could not tell, not that the outputs are as good."""
        undecided = min(self._count("tie"), self._count("picked_first", "picked_second"))
        return 2 * undecided > self._count("orders_agree", "picked_first", "picked_second")

    @property
    def bias(self) -> str:
        judged = self._count("orders_agree", "picked_first", "picked_second")
        if place := self.favoured_place:
            rows = self._count(f"picked_{place}")
            return f"position bias: in {rows:,} of {judged:,} pairs, the judge picked whichever output came {place}"
        return f"the judge's two orders agree in only {self._count('orders_agree'):,} of {judged:,} pairs"

    @property
    def sentence(self) -> str:
        figures = self.as_dict()
        return (
            f"{figures['wins']:,} won, {figures['ties']:,} tied, {figures['losses']:,} lost: a win rate of "
            f"{percent(figures['win_rate'])}, with a tie as half. The two orders agree in "
            f"{percent(figures['order_agreement'])}, and the longer output won {percent(figures['longer_won'])}."
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "wins": self._count("win"),
            "ties": self._count("tie"),
            "losses": self._count("loss"),
            "win_rate": self.summary.mean,
            "order_agreement": self._share("orders_agree", "picked_first", "picked_second"),
            "longer_won": self._share("longer_won", "shorter_won"),
            "position_bias": self.favoured_place,
        }
