"""The training loop of a mesher agent, on given or generated outlines."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from drlinfluids.common.checkpointing import Checkpointer
from drlinfluids.common.filesystem import write_csv
from drlinfluids.common.progress import create_progress_bar
from drlinfluids.common.torch_utils import use_seeded_single_thread
from drlinfluids.mesher.geometry.front import compute_signed_area, to_complex
from drlinfluids.mesher.layers.marching import LayerSpec, create_initial_state
from drlinfluids.mesher.rl.agent import AGENT_FILE_NAME, MesherAgent
from drlinfluids.mesher.rl.config import MesherTrainingConfig
from drlinfluids.mesher.rl.dqn import DoubleDqn
from drlinfluids.mesher.rl.episodes import MAX_GENERATED_NODE_COUNT, MeshingTask, generate_task, run_episode

GENERATED_EVALUATION_TASK_COUNT = 150

_CHECKPOINT_FILE_KIND = "mesher checkpoint"
_MAX_CHECKPOINT_INTERVAL_SECONDS = 120  # the replay buffer can take a second to write
_LEARNING_CURVE_COLUMNS = ("episode", "seconds", "exploring_score", "trial_score", "trial_layers")
_REFERENCE_LAYER_COUNT = 20  # generated tasks differ in their layer counts, so their scores are scaled to this one
_INCOMPLETE_MESH_PENALTY = 40  # subtracted from the score of a generated task that ends with an invalid cell


@dataclass
class MesherTrainerState:
    """The progress of a run, which is stored in its checkpoint.

    Attributes:
        episode_count: The number of completed training episodes.
        best_score: The score of the best evaluation, averaged over the evaluation tasks.
        best_layer_count: The mean number of valid layers in that evaluation.
        learning_curve: One row per evaluation, with the columns of learning_curve.csv: the episode number, the elapsed
            seconds, the mean training score, the evaluation score and the evaluation's mean number of valid layers.
    """

    episode_count: int = 0
    best_score: float = -1.0
    best_layer_count: float = 0.0
    learning_curve: list[list[float]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Return the state under its keys in a checkpoint's metadata."""
        return {
            "episodes": self.episode_count,
            "score": self.best_score,
            "layers": self.best_layer_count,
            "curve": self.learning_curve,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Restore a state.

        Args:
            data: A result of `to_json`.
        """
        return cls(
            episode_count=data["episodes"],
            best_score=data["score"],
            best_layer_count=data["layers"],
            learning_curve=data["curve"],
        )


def train_agent(
    outlines: list[np.ndarray], config: MesherTrainingConfig, seed: int, run_directory: Path
) -> tuple[MesherTrainerState, float]:
    """Train an agent, and save the one with the best evaluation score.

    Args:
        outlines: The outlines to train on, each of shape (node_count, 2). An empty list selects generated outlines.
        config: The hyperparameters.
        seed: The seed of all random number generators.
        run_directory: The directory for the agent, the checkpoint and the learning curve. If it contains a checkpoint,
            training resumes from it.

    Returns:
        The final progress of the run, and its training time in seconds, summed over all resumptions.

    Raises:
        KeyboardInterrupt: On SIGINT or SIGTERM, after a checkpoint has been saved.
    """
    if outlines:
        layer_spec = LayerSpec(config.layers, config.first_height, config.growth, raw=True)
        evaluation_tasks = [MeshingTask(_normalize_outline(outline), layer_spec) for outline in outlines]
    else:
        evaluation_tasks = [
            generate_task(np.random.default_rng((seed, 0, task_index)))
            for task_index in range(GENERATED_EVALUATION_TASK_COUNT)
        ]
    with use_seeded_single_thread(seed):
        trainer = _MesherTrainer(config, seed, run_directory, evaluation_tasks, uses_generated_tasks=not outlines)
        return trainer.train()


def _normalize_outline(outline: np.ndarray) -> np.ndarray:
    """Return the nodes as complex numbers, centered on the origin and in counterclockwise order."""
    nodes = to_complex(outline)
    nodes = nodes - nodes.mean()
    return nodes if compute_signed_area(nodes) > 0 else nodes[::-1]


class _MesherTrainer:
    def __init__(
        self,
        config: MesherTrainingConfig,
        seed: int,
        run_directory: Path,
        evaluation_tasks: list[MeshingTask],
        uses_generated_tasks: bool,
    ) -> None:
        self._config = config
        self._seed = seed
        self._evaluation_tasks = evaluation_tasks
        self._uses_generated_tasks = uses_generated_tasks
        self._agent_path = run_directory / AGENT_FILE_NAME
        self._learning_curve_path = run_directory / "learning_curve.csv"

        initial_state = create_initial_state(evaluation_tasks[0].nodes, evaluation_tasks[0].layer_spec)
        input_size = config.scheme.compute_states(initial_state).shape[1]
        if uses_generated_tasks:
            max_node_count = MAX_GENERATED_NODE_COUNT
        else:
            max_node_count = max(len(task.nodes) for task in evaluation_tasks)
        self._dqn = DoubleDqn(config, input_size, max_node_count)
        self._state = MesherTrainerState()
        self._checkpointer = Checkpointer(run_directory, _CHECKPOINT_FILE_KIND, _MAX_CHECKPOINT_INTERVAL_SECONDS)
        checkpoint = self._checkpointer.load()
        if checkpoint:
            arrays, metadata = checkpoint
            self._dqn.load_state_dict(arrays)
            self._state = MesherTrainerState.from_json(metadata)
        self._training_scores: list[float] = []  # since the last evaluation

    def train(self) -> tuple[MesherTrainerState, float]:
        config = self._config
        state = self._state
        if self._agent_path.exists():  # a killed process can leave an agent that is newer than the checkpoint
            state.best_score, state.best_layer_count = self._evaluate_agent(MesherAgent.load(self._agent_path))
        if not self._checkpointer.has_checkpoint():  # so that a run with an agent always has a checkpoint
            self._save_checkpoint()

        with (
            self._checkpointer.defer_interrupts() as interrupt_event,
            create_progress_bar("Training", config.episodes, "episodes", state.episode_count) as progress_bar,
        ):
            while state.episode_count < config.episodes and not interrupt_event.is_set():
                state.episode_count += 1
                self._run_training_episode(state.episode_count)
                if state.episode_count % config.trial_every == 0 or state.episode_count == config.episodes:
                    score = self._run_evaluation()
                    progress_bar.set_postfix(score=f"{score:.1f}", best=f"{state.best_score:.1f}", refresh=False)
                if self._checkpointer.is_save_due():
                    self._save_checkpoint()
                progress_bar.update()
            self._save_checkpoint()
        return state, self._checkpointer.get_elapsed_seconds()

    def _run_training_episode(self, episode_number: int) -> None:
        config = self._config
        rng = np.random.default_rng((self._seed, episode_number))
        epsilon = config.epsilon_end + (1 - config.epsilon_end) * 0.5 ** (episode_number / config.epsilon_half_life)
        if self._uses_generated_tasks:
            task = generate_task(rng)
        else:
            task = self._evaluation_tasks[episode_number % len(self._evaluation_tasks)]
        episode = run_episode(self._export_agent(), task, epsilon, rng)
        self._dqn.learn_from_episode(episode, episode_number, rng)
        self._training_scores.append(episode.score)

    def _run_evaluation(self) -> float:
        """Evaluate the current agent, save it if it is the best, extend the learning curve, and return the score."""
        state = self._state
        agent = self._export_agent()
        score, layer_count = self._evaluate_agent(agent)
        if score > state.best_score or not self._agent_path.exists():
            state.best_score = score
            state.best_layer_count = layer_count
            agent.save(self._agent_path)

        elapsed_seconds = self._checkpointer.get_elapsed_seconds()
        training_score = float(np.mean(self._training_scores))
        self._training_scores.clear()
        state.learning_curve.append([state.episode_count, elapsed_seconds, training_score, score, layer_count])
        write_csv(self._learning_curve_path, _LEARNING_CURVE_COLUMNS, state.learning_curve)
        return score

    def _export_agent(self) -> MesherAgent:
        first_height = None if self._uses_generated_tasks else self._config.first_height
        return MesherAgent(self._config.scheme, self._dqn.export_network(), first_height)

    def _evaluate_agent(self, agent: MesherAgent) -> tuple[float, float]:
        """Return the mean score and the mean number of valid layers over the evaluation tasks, without exploration."""
        results = []
        for task in self._evaluation_tasks:
            episode = run_episode(agent, task, epsilon=0, rng=np.random.default_rng(0))
            score = episode.score
            if self._uses_generated_tasks:
                score = _REFERENCE_LAYER_COUNT * score / max(episode.valid_layer_count, 1)
                if episode.valid_layer_count < task.layer_spec.layer_count:
                    score -= _INCOMPLETE_MESH_PENALTY
            results.append((score, episode.valid_layer_count))
        mean_score, mean_layer_count = np.mean(results, axis=0).tolist()
        return mean_score, mean_layer_count

    def _save_checkpoint(self) -> None:
        self._checkpointer.save(self._dqn.state_dict(), self._state.to_json())
