"""The report's pictures, checked against what they claim to show, and its page in a browser."""

import copy
import html
import io
import json
import re
import shutil
import subprocess

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import fewtrial as ft
from fewtrial.cli import main
from fewtrial.report.film import Film
from fewtrial.report.loop_sections import draw_bode, draw_responses
from fewtrial.report.recording import imagined, logged
from tests.reference_plants import evidence_of, fitted
from tests.toys import Oven, Tipping, agent_classes, make, saved_state

HOSTILE = "<script>document.title='run'</script>$\\oops{$"
CHROMIUM = shutil.which("chromium")


def new_axes(count=1):
    return Figure().subplots(count)


@pytest.fixture(scope="module")
def pendulum():
    env = gym.make("Pendulum-v1")
    agent = make(ft.Planner, env)
    ft.train(agent, env, 400, seed=0)
    return agent, env, ft.record(agent, env, seed=1)


def test_a_recording_is_the_episode_that_evaluate_scores(pendulum):
    agent, env, episode = pendulum
    assert episode.rewards.sum() == pytest.approx(ft.evaluate(agent, env, 1, seed=1).mean)
    *_, speed, torque = ft.plot_episode(episode, axes=new_axes(4))
    assert (torque.get_ylabel(), torque.get_xlabel()) == ("torque (N m)", "time (s)")
    assert speed.lines[0].get_xydata()[-1].tolist() == [10, episode.observations[-1, 2]]


def test_the_map_shows_the_agents_actions_with_cosine_and_sine_as_one_angle(pendulum):
    agent, _, episode = pendulum
    ax = ft.plot_policy(agent, episode, ax=new_axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("angle (rad)", "angular velocity (rad/s)")
    corners, colours = ax.collections[0].get_coordinates(), ax.collections[0].get_array()
    centres = (corners[1:, 1:] + corners[:-1, :-1])[::9, ::7].reshape(-1, 2) / 2
    actions = [agent.predict(np.array([np.cos(a), np.sin(a), speed]))[0][0] for a, speed in centres]
    assert np.ptp(actions) > 2
    np.testing.assert_allclose(colours[::9, ::7].ravel(), actions, atol=1e-3)
    assert ax.lines[0].get_ydata().tolist() == agent.experience.features[:, 2].tolist()


def test_ellipses_are_one_deviation_of_each_component():
    env = Tipping()
    agent = make(ft.Planner, env, improves="never")
    ft.train(agent, env, 100, seed=0)
    model, ax = agent.model(), ft.plot_policy(agent, columns=[1, 0], ax=new_axes())
    coverage = model.dynamics.frame.coverage
    for ellipse, mean, covariance in zip(ax.patches, coverage.means, coverage.covariances, strict=True):
        rim = ellipse.get_patch_transform().transform([(1, 0), (0, 1), (0.6, -0.8)])[:, ::-1]
        offsets = model.coordinates.standardise(rim) - mean
        np.testing.assert_allclose((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1), 1)


def test_a_prediction_lines_up_with_the_truth(pendulum):
    agent, _, episode = pendulum
    for recording in (episode, None):
        (ax,) = ft.plot_prediction(agent, recording, [2], steps=4, axes=[new_axes()])
        predicted, measured = (line.get_ydata() for line in ax.lines)
        assert np.abs(predicted - measured).max() < 0.3 * np.abs(np.diff(measured)).max()


def test_a_logged_stretch_spans_no_reset(pendulum):
    angles = np.unwrap(np.arctan2(*(stretch := logged(pendulum[0], 300)).observations[:, 1::-1].T))
    assert len(stretch.actions) == 200
    np.testing.assert_allclose(np.diff(angles), 0.05 * stretch.observations[1:, 2], atol=1e-5)


def test_an_imagined_episode_is_what_the_controller_does_to_the_plant(pendulum):
    agent, env, _ = pendulum
    episode, controller = imagined(agent), agent.controller()
    env.reset()
    env.unwrapped.state = np.array([np.arctan2(*episode.observations[0, 1::-1]), episode.observations[0, 2]])
    for seen, action, following in zip(
        episode.observations, episode.actions[:5], episode.observations[1:], strict=False
    ):
        np.testing.assert_allclose(action, controller.act(seen), atol=1e-3)
        np.testing.assert_allclose(env.step(action)[0], following, atol=0.05)


def test_the_loops_pictures_show_the_stated_figures():
    evidence = evidence_of("heater")
    response, margins = evidence.pid.responses[0], evidence.planner.margins
    curves = {"Planner": evidence.planner.responses[0].after_load, "PID": response.after_load}
    draw_responses(curves, [0], [0], evidence.signals, axes := new_axes(2))
    assert np.abs(axes[0].lines[1].get_ydata() - response.end).max() == pytest.approx(
        response.load_peak.value
    )
    assert np.diff(axes[1].lines[1].get_ydata()[[0, -1]]) == pytest.approx(-response.load, rel=0.05)

    draw_bode({"Planner": evidence.planner.loop}, axes := new_axes(2))
    ((speed, phase),) = axes[1].lines[1].get_xydata()
    assert (180 + phase, np.radians(180 + phase) / speed) == pytest.approx(margins[2:], rel=0.05)


def headings(path):
    return re.findall("<h2>(.*)</h2>", path.read_text())


def test_a_loops_page_needs_no_environment_and_keeps_names_as_text(tmp_path):
    agent = copy.copy(fitted("heater"))
    agent.signals = agent.signals.labelled([HOSTILE, "b"], [f"a ({HOSTILE[:8]})"])
    agent.save(tmp_path / "agent")
    page = tmp_path / "page"
    assert main(["report", str(tmp_path / "agent"), "--out", str(page)]) == 0
    assert headings(page)[:3] == ["Verdict: passed", "The equations", "Prediction on held-out data"]
    assert "Margins" in headings(page) and "The policy" not in headings(page)
    text = page.read_text()
    assert "<script" not in text and evidence_of("heater").gains[0].forms()["Standard"] in text


def test_a_failed_verdict_comes_first_with_its_reasons(tmp_path):
    ft.train(agent := make(ft.Planner, env := Oven(), track={0: 2}), env, 14, seed=0)
    ft.write_report(agent, page := tmp_path / "page")
    assert headings(page)[0] == "Verdict: failed"
    assert agent.verdict().reasons[0] in html.unescape(page.read_text()).split("</section>")[0]


def test_a_goal_for_half_of_an_angle_gets_a_page(pendulum, tmp_path):
    ft.train(agent := make(ft.Planner, pendulum[1], goal=[1, None, None]), pendulum[1], 60, seed=0)
    ft.write_report(agent, page := tmp_path / "page")
    assert "only half of an angle" in page.read_text()


def test_a_saved_model_gets_a_page(tmp_path):
    model, file = fitted("heater").model(), str(tmp_path / "model")
    model.save(file)
    page = tmp_path / "page"
    assert main(["report", file, "--out", str(page)]) == 0
    assert headings(page) == ["The equations", "Prediction on held-out data", "Settings"]
    assert model.equations().splitlines()[-1] in page.read_text()
    assert main(["report", file, "Pendulum-v1", "--out", str(page)]) == 2


def test_the_learning_curve_shows_lengths_where_returns_say_nothing(pendulum):
    curve = ft.plot_learning_curve(pendulum[0], new_axes()).lines[0]
    assert curve.get_xydata().tolist() == np.column_stack([[200, 400], pendulum[0].returns]).tolist()
    env = gym.make("fewtrial/CartPoleBalance-v0")
    lengths = ft.train(agent := make(ft.IBRL3, env), env, episodes=5, seed=0).lengths
    assert ft.plot_learning_curve(agent, new_axes()).lines[0].get_ydata().tolist() == lengths.tolist()


def test_a_long_film_is_thinned_evenly_and_fits_its_size():
    film = Film(frames_per_second=50, max_frames=10)
    for step in range(64):
        film.offer(lambda step=step: np.random.default_rng(step).integers(0, 256, (40, 40, 3)))
    assert (film.stride, len(film.frames)) == (8, 8)
    content = film.gif(max_bytes=len(film.gif()) - 1)
    with Image.open(io.BytesIO(content)) as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 16 * 20)


@pytest.mark.parametrize("agent_class", agent_classes())
def test_every_agent_can_be_mapped_and_is_left_unchanged(agent_class, tmp_path):
    env = gym.make("fewtrial/CartPoleBalance-v0")
    ft.train(agent := make(agent_class, env), env, 40, seed=0)
    before = saved_state(agent, tmp_path)
    ax = ft.plot_policy(agent, ft.record(agent, env, max_steps=20), ["angle", 3], ax=new_axes())
    assert ax.get_xlabel() == "angle (rad)"
    if agent_class is ft.IGMNQ:
        assert len(ax.patches) == agent.n_components > 0
    assert saved_state(agent, tmp_path) == before


def test_a_lone_observation_is_mapped_against_its_change():
    env = gym.make("fewtrial/PendulumSwingUp-v0")
    ft.train(
        agent := make(ft.Planner, env, memory=ft.History(), angles=[0], improves="never"), env, 50, seed=0
    )
    ax = ft.plot_policy(agent, ax=new_axes())
    angles, changes = ax.lines[0].get_xydata().T
    assert ax.get_ylabel().startswith("change of")
    np.testing.assert_allclose(np.diff(np.unwrap(angles)), changes[1:], atol=1e-9)


def test_a_plant_with_a_category_and_no_drawing_gets_a_page(tmp_path):
    parts = {"side": gym.spaces.Discrete(2, start=-1), "state": Tipping.observation_space}
    env = gym.wrappers.TransformObservation(
        Tipping(), lambda x: {"state": x, "side": -int(x[0] < 0)}, gym.spaces.Dict(parts)
    )
    ft.train(agent := make(ft.IBRL3, env), env, 100, seed=0)
    ft.write_report(agent, tmp_path / "page", env)
    assert re.findall(r"image/(\w+);base64", (tmp_path / "page").read_text()) == ["gif", "png", "png", "png"]


@pytest.fixture(scope="module")
def page(pendulum, tmp_path_factory):
    """The command's page for an agent that has only its experience, and names from a careless log."""
    folder = tmp_path_factory.mktemp("page")
    pendulum[0].save(folder / "agent")
    agent = ft.load(folder / "agent")
    agent.signals = agent.signals.labelled([HOSTILE, "b", HOSTILE + "2"], [HOSTILE]).at_period(0.05)
    agent.save(folder / "agent")
    assert main(["report", str(folder / "agent"), "--out", str(folder / "page.html")]) == 0
    assert main(["report", str(folder / "agent"), "--out", str(folder / "agent")]) == 2
    return folder / "page.html"


def test_the_page_is_small_self_contained_and_escaped(page):
    text = page.read_text()
    assert len(text) < 5e6
    assert set(re.findall(r'(?:src|href)="(\w+)', text)) == {"data"}
    assert "<script" not in text and "&lt;script&gt;" in text
    assert "not a measurement" in text


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_the_page_fits_a_phone(page):
    probe = page.with_name("probe.html")
    probe.write_text(
        """<iframe src="page.html" width="360" onload="
        const page = this.contentDocument;
        document.body.textContent = JSON.stringify({
            title: page.title, scripts: page.scripts.length, text: page.body.innerText.includes('<script>'),
            widths: [...page.images].map(image => image.naturalWidth),
            wide: page.documentElement.scrollWidth})
        "></iframe>"""
    )
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-background-networking --allow-file-access-from-files"
    )
    command = [
        CHROMIUM,
        *flags.split(),
        f"--user-data-dir={page.parent / 'profile'}",
        "--dump-dom",
        probe.as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(re.search(r"\{.*\}", shown)[0])
    assert (found["title"], found["scripts"], found["text"]) == ("Planner", 0, True)
    assert len(found["widths"]) == 6 and min(found["widths"]) > 400
    assert found["wide"] <= 360
