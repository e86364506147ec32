"""What protects a network from forgetting. Each strategy fills in a few hooks, in a file."""

from clearjax.strategies.agem import AGEM
from clearjax.strategies.anchor import L2Anchor
from clearjax.strategies.der import DarkReplay
from clearjax.strategies.generative import GenerativeReplay
from clearjax.strategies.lwf import LearningWithoutForgetting
from clearjax.strategies.mas import MemoryAwareSynapses
from clearjax.strategies.online_ewc import OnlineEWC
from clearjax.strategies.replay import Replay
from clearjax.strategies.synaptic import SynapticIntelligence

__all__ = [
    "AGEM",
    "DarkReplay",
    "GenerativeReplay",
    "L2Anchor",
    "LearningWithoutForgetting",
    "MemoryAwareSynapses",
    "OnlineEWC",
    "Replay",
    "SynapticIntelligence",
]
