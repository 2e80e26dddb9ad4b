import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
from torch.distributed.fsdp import fully_shard

from common import FOLDER, batches, network, report


def main():
    dist.init_process_group()
    model = fully_shard(network())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    saving = None
    for step, (points, targets) in enumerate(batches(12)):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(points + dist.get_rank()), targets).backward()
        optimizer.step()
        if saving:
            saving.result()
        saving = dcp.async_save(
            model.state_dict(),
            checkpoint_id=FOLDER / f"step-{step}",
            async_checkpointer_type=AsyncCheckpointerType.PROCESS,
        )
    saving.result()
    restored = fully_shard(network()).state_dict()
    dcp.load(restored, checkpoint_id=FOLDER / "step-2")
    for name, trained in model.state_dict().items():
        assert torch.equal(restored[name].full_tensor(), trained.full_tensor())
    report(weights={name: each.full_tensor() for name, each in restored.items()})
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
