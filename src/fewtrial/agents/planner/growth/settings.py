"""The constants of a grown Planner, each with its reason."""

from dataclasses import dataclass


@dataclass
class Settings:
    # When to grow. Until then, equations and a gated law learn faster and cost less.
    earliest: int = 1000  # steps, if networks predict better than the equations
    latest: int = 3000  # and even if they do not
    better: float = 0.8  # the networks' held-out error, over the equations'
    shortfall: float = (
        0.45  # of the way from the first steps' rewards to the best, that the latest still lack
    )

    # One improvement.
    interval: int = 250  # steps between two
    slowing: int = 60  # or the steps so far over this, so that a long run's steps get cheaper
    capacity: int = 32_768  # stored steps
    model_updates: float = 3.0  # for each step of the interval
    policy_updates: float = 1.0

    # The payoffs.
    payoff_units: int = 48
    payoff_rate: float = 9e-3
    payoff_decay: float = 0.1
    lasso: float = 0.8
    progress_lasso: float = 3.0
    doomed: int = 2
    beyond: float = 0.0
    level: float = 0.7
    sharp: float = 2.0
    novelty_fit: float = 0.1
    tail: float = (
        10.0  # log-odds at which a bonus is three quarters paid. Long tails lead towards a small region.
    )

    # The search.
    steps: tuple[int, int] = (4, 8)  # of an imagined run, with a rough model and with a precise one
    precise: float = 0.05  # its held-out error, as a share of the plant's motion
    blocks: int = 12  # of lanes, over all those steps
    recent: int = 1000  # the latest steps, from which an eighth of the runs start
    rarity: float = 2.0
    feedback: float = 0.0
    pairs: float = 5.0
    apart: float = 0.1
    critic_fade: float = 0.0
    huber: float = 0.05
    critic_decay: float = 0.1
    actor_decay: float = 0.05
    mask: float = 0.0
    split: float = 0.0
    legs: int = 8  # some runs go on for this many updates, to meet the states that the new policy leads to
    discount: float = 0.99
    trace: float = 0.9  # lambda
    critic_units: int = 64
    critic_rate: float = 5e-3
    actor_rate: float = 2.5e-3
    following: float = 0.2  # of the way that the critic's slow copy moves at each update
    action_noise: float = 0.3
    model_noise: float = 0.5  # of the spread that the networks expect
    evenness: float = 0.2  # a state's slopes are divided by their size plus this share of the mean size
    restraint: float = 0.01  # against large actions
    action_rate: float = 0.05  # against changes from step to step, times the user's smoothness
    entropy: float = 0.05  # for categories

    # Exploring, and keeping a good policy.
    curiosity: float = 0.3  # what a unit of novelty earns, in the rewards' unit
    dense_curiosity: float = 0.0
    understood: float = 200.0  # steps with a bonus, after which curiosity has halved
    guide: float = 1.0
    guided: float = 1000.0
    curious_for: int = 10_000  # steps, over which it fades once there is something to seek
    noise: tuple[float, float] = (
        0.1,
        0.5,
    )  # each interval has a level in between, so that some all but test
    averaging: float = 0.25  # the newest actor's share in the candidate, which is steadier than any one
    tests: float = 0.4  # the share of intervals without any noise, which show where a policy gets stuck
    trial: int = 1000  # steps on the plant, at least, by which a candidate is judged


SETTINGS = Settings()
