import pytest
import torch
from torch import nn

from cad_core.errors import InputError
from cad_core.networks import layer
from cad_core.training import loop


class Killed(Exception):
    pass


def train(checkpoint, steps=40, killed_at=None):
    """Learn to sum a cube; returns the weights and each step's loss."""
    torch.manual_seed(0)
    network, losses = nn.Sequential(layer(1, 12), nn.Conv3d(12, 1, 3)), []

    def batch_loss(step, random):
        if step == killed_at:
            raise Killed
        cubes = torch.from_numpy(random.standard_normal((16, 1, 3, 3, 3), "f4"))
        loss = (network(cubes).flatten() - cubes.flatten(1).sum(1) / 5).square().mean()
        losses.append(loss.item())
        return loss

    loop.fit(network, batch_loss, steps=steps, checkpoint=checkpoint, rate=0.02)
    return network.state_dict(), losses


def test_a_killed_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    straight, losses = train(tmp_path / "straight")
    assert sum(losses[-5:]) < sum(losses[:5]) / 3
    with pytest.raises(Killed):
        train(tmp_path / "killed", killed_at=17)
    resumed, later_losses = train(tmp_path / "killed")
    assert later_losses == losses[17:]
    torch.testing.assert_close(resumed, straight, rtol=0, atol=0)


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    train(tmp_path / "checkpoint", steps=2)
    with pytest.raises(InputError, match="other settings"):
        train(tmp_path / "checkpoint", steps=3)
