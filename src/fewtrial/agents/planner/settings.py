"""The Planner's constants, each with its reason. There is one configuration; only the ablation changes them."""

from dataclasses import dataclass


@dataclass
class Settings:
    fewest_steps: int = 10  # for a model
    task_rows: int = 3072  # to fit rewards to; more only cost time
    horizon_paces: float = 14.0  # a manoeuvre takes about this many crossings of a state's range
    longest_horizons: tuple[int, int] = (200, 2000)  # the range of that, in steps
    # Steps at which to look for angles that do not wrap.
    angle_looks: tuple[int, ...] = (150, 400, 900, 2000, 3000)
    angles_until: int = 3000  # after which a policy is too good to be given up for a new angle
    rare_bonus: float = 0.2  # of the steps. While it is rarer, a guide leads towards it.
    calm: float = 0.2  # the weight in that of the columns that do not decide the bonus
    few_bonuses: int = 10  # steps. Until there are more, half of the exploring is still for novelty.
    few_failures: int = 4  # up to which the boundary between them and the safe states is a guess
    chancy: float = 0.25  # the share of a column's squared motion from which its process noise is simulated
    limit_margin: float = 0.1  # of a column's spread, for the model's errors

    # The gated law's objective, as shares of the range of one step's rewards.
    caution: float = 0.3  # against states that the model does not know
    action_rate: float = 0.05  # against changes in a continuous action
    breach: float = 3.0  # against passing a limit, which no reward may make up for
    decay: float = 1e-4  # against large parameters
    start_kinds: tuple[str, ...] = ("real", "real", "rewarding", "visited", "mixed", "mixed")
    jitter: float = 0.05  # of real starts
    # More of it, divided by their number: a few say little of where the next will be.
    unseen_starts: float = 0.5
    # With perfect sensors a search would raise its gains to the edge of stability, where the real plant chatters.
    least_noise: float = 0.01

    # Its search.
    population: int = 64
    generations: int = 200  # at most, in one run
    progress: float = 0.004  # in the score, that counts as such
    patience: float = 0.5  # generations without progress, for each parameter
    trial_starts: int = 96  # half as many for a search of little effort
    first_step: float = 0.3
    race_effort: float = (
        1.5  # for the first ways to a prize. Slow ones abound, and a search settles on those.
    )
    fresh_runs: int = 1  # an early policy may sit on a hill that only an early model had
    wary_from: int = 500  # steps, after which a new policy is tried on the plant before it counts as the best
    clear_gain: float = 0.2  # in the score, for which even a wary agent takes an untried policy as its best,
    clear_until: int = 2000  # up to so many steps
    race_lead: float = 0.02  # in the score, that a new way to a prize must gain, from real starts too
    # An explorer that loses this share of the range of all returns does not become the best.
    setback: float = 0.3

    # The regulator's objective.
    travel: float = 0.02  # twice the actuator's travel must buy 1.4% less error
    wear: float = 1.5  # and each 1% of its range, travelled at every step, 3% less
    # A PID must stay below a resonance. A regulator can drive through one, but only with the actuator's life.
    over_pid: float = 2.0  # so there it may travel only this many times as far
    gain_margin: float = 1.9  # the loop must settle with the plant's gain this much higher
    delay_margin: float = 0.3  # or with this share more dead time
    least_loop_noise: float = 0.002
    load: float = 0.3  # the steps to expect, in action codes: 15% of the actuator's range
    most_doubt: float = 0.5  # in an action's effect, beyond which random levels teach more than a regulator

    # A changed plant.
    known_steps: int = 250  # before which a model is too young for its errors to mean that
    steps_per_term: int = 15  # the same for a nonlinear one, whose many terms fit its own steps too well
    # Within so many standard units of a known state, a nonlinear model should still hold.
    revisit: float = 0.4
    surprise: float = 3.0  # times the error that four in five known steps stay below
    surprising_share: float = 0.25  # of the steps, that may be surprises
    surprises: float = 15.0  # beyond that share, besides one for each step of dead time

    # The verdict.
    predicts: float = 0.7  # the held-out error must be below this share of the plant's own motion
    passing_doubt: float = 0.3  # in an action's effect. The gain margin covers about three times as much.
    passing_gain: float = 1.4  # the least gain margin
    passing_novelty: float = 0.4  # on average, from 0 within the data to 1 far from it
    passing_misfit: float = 0.08  # of a column's spread, unless the plant itself has confirmed the loop
    held: float = 0.1  # of a column's spread, besides its sensor's noise
    chatter: float = 0.5  # a mean change of a code at each step, once settled
    trials_from: int = 300  # steps, before which a trial shows exploring rather than the policy

    # Exploring.
    noise: float = 0.2  # the chance of a random category, or the spread of a code
    open_loop_steps: int = 150  # of random levels, before a regulator does the exploring
    guarded_steps: int = 20  # the same under limits. Fewer can make a late effect look like the opposite one.
    setpoint_noise: float = 0.5  # of the range that the setpoints have
    gentlest: float = 0.03  # the first codes under limits


SETTINGS = Settings()
