"""Each peer's budget of steps and its settings, for the tasks that it is run on.

Stable-Baselines3's are those of RL Baselines3 Zoo (DLR-RM/rl-baselines3-zoo, `hyperparams/`). `linear` names
the settings that fall to zero over the budget. rejax's are its own for the task (keraJLi/rejax,
`configs/gymnax/cartpole.yaml`). DroQ's are those of SBX's README, with the Zoo's learning rate for SAC on
Pendulum. RLtools runs with its defaults.

Nothing here imports fewtrial, so that a process that only trains a peer can be timed whole.
"""

import gymnasium as gym

# fmt: off
PEERS = {
    "sb3-ppo": {
        "CartPole-v1": (100_000, dict(
            n_envs=8, n_steps=32, batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8,
            learning_rate=1e-3, clip_range=0.2, linear=["learning_rate", "clip_range"],
        )),
        "Pendulum-v1": (100_000, dict(
            n_envs=4, n_steps=1024, gamma=0.9, learning_rate=1e-3, use_sde=True, sde_sample_freq=4,
        )),
        "Acrobot-v1": (1_000_000, dict(n_envs=16, n_steps=256, n_epochs=4, gae_lambda=0.94, normalize=True)),
        "LunarLander-v3": (1_000_000, dict(
            n_envs=16, n_steps=1024, n_epochs=4, gamma=0.999, gae_lambda=0.98, ent_coef=0.01,
        )),
    },
    "sb3-sac": {
        "Pendulum-v1": (20_000, dict(learning_rate=1e-3)),
        "MountainCarContinuous-v0": (50_000, dict(
            learning_rate=3e-4, buffer_size=50_000, batch_size=512, ent_coef=0.1, gamma=0.9999, tau=0.01,
            train_freq=32, gradient_steps=32, learning_starts=0, use_sde=True,
            policy_kwargs=dict(log_std_init=-3.67, net_arch=[64, 64]),
        )),
    },
    "sb3-dqn": {
        "MountainCar-v0": (120_000, dict(
            learning_rate=4e-3, buffer_size=10_000, batch_size=128, gamma=0.98, learning_starts=1000,
            train_freq=16, gradient_steps=8, target_update_interval=600,
            exploration_fraction=0.2, exploration_final_eps=0.07, policy_kwargs=dict(net_arch=[256, 256]),
        )),
    },
    "sbx-droq": {
        "Pendulum-v1": (3_000, dict(
            learning_rate=1e-3, qf_learning_rate=1e-3, gradient_steps=20, policy_delay=20,
            policy_kwargs=dict(dropout_rate=0.01, layer_norm=True),
        )),
    },
    "rltools-sac": {"Pendulum-v1": (10_000, {})},
    "rejax-ppo": {
        "CartPole-v1": (100_000, dict(
            num_envs=5, num_steps=100, num_epochs=5, num_minibatches=5, learning_rate=7.5e-4,
            max_grad_norm=0.5, agent_kwargs=dict(activation="tanh"),
        )),
    },
}
# fmt: on


def sb3_model(algorithm, task, seed, n_envs=1, normalize=False, linear=(), **settings):
    """A model as the Zoo builds it."""
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.utils import LinearSchedule
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    env = make_vec_env(lambda: gym.make(task), n_envs, seed)
    schedules = {name: LinearSchedule(settings[name], 0.0, 1.0) for name in linear}
    env = VecNormalize(env, gamma=settings.get("gamma", 0.99)) if normalize else env
    return algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings | schedules)
