"""The constants of a grown Planner, each with its reason."""

from dataclasses import dataclass


@dataclass
class Settings:
    # When to grow. Until then, equations and a gated law learn faster and cost less.
    earliest: int = 1000  # steps, if networks predict better than the equations
    latest: tuple[int, int] = (2000, 7500)  # and even if they do not; the second for a small gated law
    small_law: int = 60  # parameters
    # Beyond these, evolution is so slow that the Planner grows in any case, in half the time.
    large_law: int = 300
    sound: float = 0.4  # the error of equations that such a law can rely on, as a share of the motion
    reward_misfit: float = 0.25  # of the rewards' spread, beyond which their equation misleads a search
    shortfall: float = 0.45  # of the way from the first rewards to the best, that the latest still lack

    # One improvement.
    interval: int = 250  # steps between two
    slowing: int = 7500  # steps, after each of which that grows again, so that a long run's steps get cheaper
    capacity: int = 32_768  # stored steps
    # For each step of the first interval. Networks that do no better than equations are fitting noise.
    model_updates: tuple[float, float] = (2.0, 6.0)
    payoff_updates: tuple[float, float] = (2.0, 3.0)  # the second for a smooth reward
    policy_updates: float = 1.0

    # The payoffs.
    payoff_units: int = 48
    payoff_rate: float = 9e-3
    payoff_decay: float = 0.1
    lasso: float = 0.8  # a bonus concerns few columns
    progress_lasso: float = 3.0  # what the potential can explain is left to it
    guide_fit: float = 0.1  # a guide needs less precision than a reward
    tail: float = 10.0  # log-odds at which a bonus is three quarters paid. Long tails lead to a small region.
    doomed: int = 3  # steps before a failure that count as one
    # Times a termination's log-odds, after 0, 1 and more recent failures. Fear alone would keep it from finding out
    # how near to one it can go.
    sharp: tuple[float, ...] = (8.0, 2.0, 1.0)

    # The search.
    steps: tuple[int, int] = (4, 8)  # of an imagined run, with a rough model and with a precise one
    precise: float = 0.05  # its held-out error, as a share of the plant's motion
    blocks: int = 12  # of lanes, over all those steps
    rarity: float = 2.0  # starts are drawn by their distance from other states, to this power
    recent: int = 1000  # the latest steps, from which an eighth of the runs start
    legs: int = 8  # some runs go on for this many updates, to meet the states that the new policy leads to
    foresight: float = 0.2  # of the longest episode: the steps over which the discount falls to 1 / e
    lasting: tuple[int, int] = (100, 200)  # the range of that. The critic's errors grow with it.
    trace: float = 0.9  # lambda
    critic_units: int = 64
    critic_rate: float = 5e-3
    critic_decay: float = 0.1
    # Crashes would drown the other returns. So a miss counts no more beyond this share of their size.
    huber: float = 0.05
    twins: float = 5.0  # how much more a miss in the difference between twin runs counts
    apart: float = 0.1  # their starts, in standard units
    following: float = 0.2  # of the way that the critic's slow copy moves at each update
    actor_rate: float = 2.5e-3
    actor_decay: float = 0.05
    action_noise: float = 0.3
    model_noise: float = 0.5  # of the spread that the networks expect
    evenness: float = 0.2  # a state's slopes are divided by their size plus this share of the mean size
    restraint: float = 0.01  # against large actions
    action_rate: float = 0.05  # against changes from step to step, times the user's smoothness
    entropy: float = 0.05  # for categories

    # Exploring.
    curiosity: float = 0.3  # what a unit of novelty earns, in the rewards' unit
    understood: float = 200.0  # steps with a bonus, after which curiosity has halved
    curious_for: int = 10_000  # steps, over which it fades once a bonus has been seen
    guide: float = 3.0  # what being close to a bonus earns, as a share of it
    guided: float = 1000.0  # steps with a bonus, after which that has halved
    # The same as `curiosity`, for a policy that has just learned not to fail. It stops at the edge of its data.
    timid_curiosity: float = 0.06
    timid_for: int = 20_000  # steps, over which that fades
    noise: tuple[float, float] = (0.1, 0.5)  # each interval has a level in between

    # Keeping a good policy.
    averaging: float = 0.4  # the newest actor's share in the one that is tested
    turn: int = 500  # steps on the plant, at least, of exploring or of a test
    longest_turn: int = 2000  # if no episode ends


SETTINGS = Settings()
