"""Built-in plants: Gymnasium environments whose physics is compiled."""

import gymnasium as gym

# Name: the class, and the steps after which an episode is truncated.
_PLANTS = {
    "CartPoleBalance-v0": ("cartpole_balance:CartPoleBalance", 10_000),
    "CartPoleSwingUp-v0": ("cartpole_swingup:CartPoleSwingUp", 60),
    "Tanks-v0": ("tanks:Tanks", 200),
    "PendulumSwingUp-v0": ("pendulum_swing_up:PendulumSwingUp", 200),
}


def register_plants() -> None:
    """Make the plants known to `gym.make`, without importing their code."""
    for name, (entry_point, limit) in _PLANTS.items():
        gym.register(f"fewtrial/{name}", f"fewtrial.plants.{entry_point}", max_episode_steps=limit)
