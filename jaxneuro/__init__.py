from .core.system import AbstractSystem
from .core.stimuli import Pulse, Samples
from .integrate.simulate import simulate, choose_engine
