# The public names. `__init__.py` reads this file to import each one on first use.
from .agents.base import Agent as Agent
from .agents.baselines import AHC as AHC
from .agents.baselines import CART as CART
from .agents.baselines import Boxes as Boxes
from .agents.ibrl3 import IBRL3 as IBRL3
from .agents.igmnq import IGMNQ as IGMNQ
from .agents.memory import History as History
from .agents.memory import Reservoir as Reservoir
from .estimators.classifier import IGMNClassifier as IGMNClassifier
from .estimators.density import IGMN as IGMN
from .estimators.regressor import IGMNRegressor as IGMNRegressor
from .evaluation import Score as Score
from .evaluation import evaluate as evaluate
from .experiments.results import SweepResults as SweepResults
from .experiments.sweep import sweep as sweep
from .models.model import Model as Model
from .report.page import write_report as write_report
from .report.plots import plot_episode as plot_episode
from .report.plots import plot_learning_curve as plot_learning_curve
from .report.plots import plot_prediction as plot_prediction
from .report.policy_map import plot_policy as plot_policy
from .report.recording import record as record
from .signals import Signal as Signal
from .signals import Signals as Signals
from .storage import load as load
from .training import Episode as Episode
from .training import TrainingReport as TrainingReport
from .training import train as train

__version__: str
__all__: list[str]
from .agents.planner.agent import Planner as Planner
from .agents.planner.evidence import ControlEvidence as ControlEvidence
from .agents.planner.loops.gains import PID as PID
from .agents.planner.loops.margins import Margins as Margins
from .agents.planner.verdict import Verdict as Verdict
from .export.header import ExportReport as ExportReport
from .export.header import export_c as export_c
from .fitting.controllers import fit as fit
from .fitting.identifying import identify as identify
from .fitting.report import FitReport as FitReport
from .rig.outcome import RunReport as RunReport
from .rig.plant import Rig as Rig
from .rig.running import run as run
from .rig.serial_plant import SerialPlant as SerialPlant
from .tuning.outcome import TuneReport as TuneReport
from .tuning.tuning import tune as tune

_IMPORTED_AT: float
