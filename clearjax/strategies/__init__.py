"""What protects a network from forgetting. Each strategy fills in a few hooks, in a file."""

from clearjax.strategies.agem import AGEM
from clearjax.strategies.anchor import L2Anchor
from clearjax.strategies.continual_backprop import ContinualBackprop
from clearjax.strategies.der import DarkReplay
from clearjax.strategies.generative import GenerativeReplay
from clearjax.strategies.l2_init import L2Init
from clearjax.strategies.lwf import LearningWithoutForgetting
from clearjax.strategies.mas import MemoryAwareSynapses
from clearjax.strategies.online_ewc import OnlineEWC
from clearjax.strategies.replay import Replay
from clearjax.strategies.shrink_perturb import ShrinkPerturb
from clearjax.strategies.synaptic import SynapticIntelligence

__all__ = [
    "AGEM",
    "ContinualBackprop",
    "DarkReplay",
    "GenerativeReplay",
    "L2Anchor",
    "L2Init",
    "LearningWithoutForgetting",
    "MemoryAwareSynapses",
    "OnlineEWC",
    "Replay",
    "ShrinkPerturb",
    "SynapticIntelligence",
]
