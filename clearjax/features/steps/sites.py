"""Features of a table with several sites."""

import numpy as np

from clearjax.features import summaries
from clearjax.features.known import Known
from clearjax.features.layout import Layout
from clearjax.features.sites import MARKED_SITES
from clearjax.features.steps.base import SITE, Feature, FeatureStep

MOST_PEERS, MOST_PEER_FEATURES = 12, 72


class SiteMarks(FeatureStep):
    """A 0/1 column for each of the first sites."""

    name = "site_marks"

    def features(self, layout: Layout) -> list[Feature]:
        return [Feature(f"is site {site + 1}", SITE) for site in self._marked(layout)]

    def __call__(self, known: Known) -> np.ndarray:
        return known.sites[:, None] == self._marked(known.layout)

    def _marked(self, layout: Layout) -> np.ndarray:
        return np.arange(MARKED_SITES if layout.sites else 0)


class PeerInputs(FeatureStep):
    """The inputs at the row's time of every site of warm-up, if those are few."""

    name = "peer_inputs"

    def features(self, layout: Layout) -> list[Feature]:
        return [
            Feature(f"{each.name}: at site {site + 1}", each.source, each.from_target)
            for site in self._peers(layout)
            for each in layout.ahead
        ]

    def __call__(self, known: Known) -> np.ndarray:
        theirs = known.ahead(known.slots[:, None], self._peers(known.layout))
        own = summaries.likely_inputs(known)[:, None]
        return summaries.filled(theirs, own).reshape(len(known), -1)

    def _peers(self, layout: Layout) -> np.ndarray:
        few = layout.sites <= MOST_PEERS and layout.sites * len(layout.ahead) <= MOST_PEER_FEATURES
        return np.arange(layout.sites if few and layout.sites > 1 else 0)
