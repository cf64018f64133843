"""Choosing among candidate blurs. All are tried on one window, and the finalists on more."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from .. import estimation
from ..priors import DirectNetwork
from ._candidates import Proposer
from ._methods import choose
from ._trials import WIDEST, Candidate, Trials, gains

_CONVINCING = 3.5
"""A kernel of which so many dB are expected is the right one, or close to it."""
DOUBTFUL = 1.0
"""With a smaller expected gain, in dB, the photo may look no better."""
_FINALISTS, _CLOSE = 3, 1.0
"""Candidates that are this many dB behind on the first window get no second."""
_LONG = 20
"""In pixels. The network on its own only smudges a longer shake."""
_UNUSUAL = 0.15
"""Nearly every photo has been through a tone curve, so its stored values must do this many dB better to be believed."""


@dataclasses.dataclass(frozen=True)
class Contest:
    proposer: Proposer
    network: DirectNetwork
    gammas: tuple[float, ...]
    focus: bool

    def winner(self, kind: str | None, needs_kernel: bool) -> Candidate:
        reading = self.proposer.reading
        long_shake = reading.size > _LONG and reading.moved > reading.defocused

        def others() -> list[Candidate]:
            # The network may do better on its own than with any one kernel.
            alone = [Candidate.none(self.gammas[-1])] * (not needs_kernel and not long_shake)
            return self.proposer.unusual(self.gammas[-1], kind) + alone

        heats = [self._heat(self.proposer.likely(self.gammas, kind), others)]
        # On the small copy that a long kernel needs, a short one that is right would gain nothing.
        if far := self.proposer.far(self.gammas, kind):
            heats.append(self._heat(far, list))
        score, best = max(heats, key=lambda heat: heat[0])
        best = best._replace(doubtful=bool(long_shake and score < DOUBTFUL))
        if best.level is None or (best.doubtful and not needs_kernel):
            return best
        return best._replace(psf=best.level.refined(choose(None)).psf)

    def _heat(self, candidates: list[Candidate], others: Callable[[], list[Candidate]]) -> tuple[float, Candidate]:
        """The best score, and whose it is. `others` join if none of `candidates` convinces."""
        trials = self._trials(candidates)
        opinions = trials.opinions(candidates, trials.places[:1])
        if gains(opinions).max() < _CONVINCING:
            candidates = candidates + others()
            if (wider := self._trials(candidates)).factor != trials.factor:
                trials, opinions = wider, []
            opinions += trials.opinions(candidates[len(opinions) :], trials.places[:1])
        leader = candidates[np.argmax(scores(candidates, opinions))]
        if leader.level is None and leader.psf.size > 1:
            rivals = [leader._replace(gamma=gamma) for gamma in self.gammas[:-1]]
            candidates, opinions = candidates + rivals, opinions + trials.opinions(rivals, trials.places[:1])
        first = scores(candidates, opinions)
        order = [n for n in np.argsort(-first)[:_FINALISTS] if first[n] > first.max() - _CLOSE]
        if len(order) == 1:
            return first.max(), candidates[order[0]]
        finalists = [candidates[n] for n in order]
        further = trials.opinions(finalists, trials.places[1:])
        final = scores(finalists, [opinions[n] + more for n, more in zip(order, further, strict=True)])
        return final.max(), finalists[np.argmax(final)]

    def _trials(self, candidates: Sequence[Candidate]) -> Trials:
        span, reading = max(estimation.extent(candidate.psf, 0.97) for candidate in candidates), self.proposer.reading
        factor = max(span / (WIDEST - 6), (reading.defocused > reading.moved) * min(reading.size, span) / 18)
        return Trials(self.proposer.shown, factor if factor > 1.15 else 1, self.network, choose(None), self.focus)


def scores(candidates: Sequence[Candidate], opinions: Sequence[Sequence[estimation.Opinion]]) -> np.ndarray:
    lights = np.array([candidate.gamma for candidate in candidates])
    return gains(opinions) - _UNUSUAL * (lights < lights.max())
