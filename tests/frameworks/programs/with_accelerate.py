import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from common import FOLDER, batches, network, report

accelerator = Accelerator(cpu=True)
model = network()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
model, optimizer, loader = accelerator.prepare(model, optimizer, batches(61))
outputs = []
for points, targets in loader:
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(output := model(points), targets)
    accelerator.backward(loss)
    optimizer.step()
    outputs.append(accelerator.gather_for_metrics(output.detach()))
accelerator.save_state(FOLDER / "state")
accelerator.wait_for_everyone()
accelerator.load_state(FOLDER / "state")
rank = accelerator.process_index
report(
    outputs=torch.cat(outputs),
    loss=accelerator.reduce(loss.detach(), "mean"),
    objects=gather_object([rank]) + broadcast_object_list([rank + 7]),
    weights=model.state_dict(),
)
accelerator.end_training()
